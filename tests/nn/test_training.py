import copy

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

from rllib_nodeq.nn.node.td import td_loss, td_target
from rllib_nodeq.nn.node.trainer import QTrainer, TrainerOptions
from rllib_nodeq.nn.normalization import RunningScales
from rllib_nodeq.spaces import ObservationCodec
from tests.nn.random_networks import random_network
from tests.tasks import box

TWO_LEGS = Tuple([Discrete(2), box(0, 1, 2), box(0, 1)])


def table(values):
    """A network whose Q is `values`, whatever it sees."""
    network = random_network(Discrete(3), Dict(action_mask=MultiBinary(3))).requires_grad_(False)
    for parameter in network.head.parameters():
        parameter.zero_()
    network.head.codes.bias.copy_(torch.tensor(values))
    network.normalizer.value_scale.fill_(10)
    return network


def test_the_target_is_double_q_with_the_smaller_value_over_legal_choices():
    target = td_target(
        table([1.0, 5.0, 3.0]),
        table([99.0, 4.0, 7.0]),
        reward=torch.full((4,), 20.0),
        discount=torch.tensor([0.5, 0.5, 0.25, 0.0]),
        next_rows=torch.tensor([[1, 1, 1], [1, 0, 1], [1, 0, 0], [0, 0, 0]]),
        noise=torch.zeros(4, 0),
    )
    assert target.tolist() == [2 + 0.5 * 4, 2 + 0.5 * 3, 2 + 0.25 * 1, 2]


def test_target_noise_moves_the_parameter_off_its_peak():
    network, rows = random_network(box(0, 1), resolution=65), torch.randn(5, 3)
    best = network.select(rows)
    moved = network(rows, best.choice, (best.parameters + 1 / 16).clamp(0, 1)).q
    outcome = {"reward": torch.zeros(5), "discount": torch.ones(5), "next_rows": rows}
    target = td_target(network, network, noise=torch.full((5, 1), 1 / 16), **outcome)
    torch.testing.assert_close(target, moved.detach())


def random_batch(size, device="cpu"):
    torch.manual_seed(1)
    batch = {
        "rows": torch.randn(size, 3),
        "choice": torch.zeros(size, dtype=torch.long),
        "parameters": torch.rand(size, 2),
        "reward": torch.randn(size) * 9,
        "discount": torch.rand(size),
        "next_rows": torch.randn(size, 3),
    }
    return {name: column.to(device) for name, column in batch.items()}


@pytest.mark.parametrize("field", ["linear", "mlp"])
def test_flat_steps_equal_a_textbook_loop(field):
    online = random_network(TWO_LEGS, field=field)
    plain, plain_target, batch = copy.deepcopy(online), copy.deepcopy(online), random_batch(8)
    options = TrainerOptions(train_batch_size_per_learner=8, tau=0.1)
    trainer = QTrainer(online, copy.deepcopy(online), options)
    optimizer, noise = torch.optim.Adam(plain.parameters(), lr=1e-3), torch.zeros(8, 2)
    outcome = {name: batch[name] for name in ("reward", "discount", "next_rows")}
    for _ in range(3):
        trainer.train(batch, noise, lr=1e-3)
        target = td_target(plain, plain_target, noise=noise, **outcome)
        optimizer.zero_grad()
        prediction = plain(batch["rows"], batch["choice"], batch["parameters"])
        td_loss(prediction, target, options.solver_error_weight).backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0)
        optimizer.step()
        for slow, fast in zip(plain_target.parameters(), plain.parameters(), strict=True):
            slow.data.lerp_(fast.data, 0.1)
    inputs = batch["rows"], batch["choice"], batch["parameters"]
    torch.testing.assert_close(online(*inputs).q, plain(*inputs).q, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        trainer.target(*inputs).q, plain_target(*inputs).q, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("field", ["linear", "mlp"])
@pytest.mark.parametrize("device", ["meta", "cuda"])
def test_an_update_stays_on_its_device(field, device):
    """Meta tensors have no values, so any transfer to the host or mix of devices raises."""
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    online = random_network(TWO_LEGS, field=field, solver_steps=2).to(device)
    trainer = QTrainer(
        online, copy.deepcopy(online), TrainerOptions(train_batch_size_per_learner=4)
    )
    statistics = trainer.train(random_batch(4, device), torch.zeros(4, 2, device=device), lr=1e-3)
    assert {value.device.type for value in statistics.values()} == {device}


def test_running_scales_equal_those_of_all_the_data():
    space = Tuple([box(-np.inf, np.inf, 3), Discrete(2), Box(0, 255, (8, 8), np.uint8)])
    rng, running = np.random.default_rng(0), RunningScales(ObservationCodec(space))
    rows, traces = rng.normal(size=(90, 69)), rng.normal(size=90) * 1e-3
    rows[:, :3] = rows[:, :3] * [1e-4, 1e4, 0] + 0.7
    for part in np.split(np.arange(90), [1, 40]):
        running.add(rows[part], traces[part])
    mean, gain, value = running.scales()
    np.testing.assert_allclose(mean[:5], [*rows[:, :3].mean(axis=0), 0, 0])
    np.testing.assert_allclose(gain[:5], [*(1 / rows[:, :2].std(axis=0)), 0, 1, 1])
    np.testing.assert_allclose(gain[5:], 1 / rows[:, 5:].std())
    assert value == pytest.approx(np.sqrt(np.mean(traces**2)))
