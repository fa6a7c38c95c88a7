import copy

import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiBinary, OneOf, Tuple

from rllib_nodeq.nn.node.td import Transitions, bent_target, next_value, td_loss
from rllib_nodeq.nn.node.trainer import QTrainer, Terms, TrainerOptions
from tests.nn.random_networks import random_network, seen
from tests.tasks import box

TWO_LEGS = Tuple([Discrete(2), box(0, 1, 2), box(0, 1)])


def table(values):
    """A network whose Q is `values`, whatever it sees."""
    network = random_network(Discrete(3), Dict(action_mask=MultiBinary(3))).requires_grad_(False)
    for parameter in network.curves.head.parameters():
        parameter.zero_()
    network.curves.head.codes.bias.copy_(torch.tensor(values))
    return network


def test_the_next_value_is_double_q_with_the_smaller_value_over_legal_choices():
    masks = torch.tensor([[1, 1, 1], [1, 0, 1], [1, 0, 0]], dtype=torch.int8)
    following = {"observation_int8": masks, "legal": masks.bool()[:, None]}
    networks = table([1.0, 5.0, 3.0]), table([99.0, 4.0, 7.0])
    assert next_value(*networks, following, torch.zeros(3, 1, 0)).tolist() == [4, 3, 1]
    timed = next_value(*networks, following, torch.zeros(3, 1, 0), is_timed=True)
    assert timed.tolist() == [4, 7, 99]  # No toll on a decision where its length is chosen.


def test_target_noise_moves_the_parameter_off_its_peak():
    network, rows = random_network(box(0, 1), resolution=65), seen(torch.randn(5, 3))
    best = network.select(rows)
    moved = network(rows, best.choice, (best.parameters + 1 / 16).clamp(0, 1)).q
    value = next_value(network, network, rows, torch.full((5, 1, 1), 1 / 16))
    torch.testing.assert_close(value, moved.detach())


def test_bent_outputs_settle_on_the_mean_and_not_on_the_typical_value():
    targets, output = torch.tensor([1.0] * 99 + [-150.0]), torch.zeros(())
    for _ in range(100):
        output = output.lerp(bent_target(output.expand(100), targets).mean(), 0.3)
    assert output.sinh().item() == pytest.approx(targets.mean().item(), rel=1e-3)


def random_batch(size, device="cpu", parts=1):
    torch.manual_seed(1)
    now, following = (seen(torch.randn(size, 3).to(device)) for _ in range(2))
    choice, parameters = torch.zeros(size, parts, dtype=torch.long), torch.rand(size, parts, 2)
    columns = (choice, parameters, torch.randn(size) * 9, torch.rand(size))
    return Transitions(now, *(each.to(device) for each in columns), following)


def trainer_of(online, **options):
    trainer = QTrainer(online, copy.deepcopy(online), TrainerOptions(target_noise=0, **options))
    trainer.optimizer.lr.fill_(1e-2)
    return trainer


@pytest.mark.parametrize("field", ["linear", "mlp"])
def test_flat_steps_equal_a_textbook_loop(field):
    """Three minibatches share each round's targets, and the slow copy follows once for each."""
    online, batch = random_network(TWO_LEGS, field=field), random_batch(24)
    plain, slow = copy.deepcopy(online), copy.deepcopy(online)
    trainer = trainer_of(online, train_batch_size_per_learner=8, tau=0.1)
    optimizer, before = torch.optim.Adam(plain.parameters(), lr=1e-2), online(*batch[:3]).q
    for _ in range(3):
        trainer.update(batch, Terms())
        value = next_value(plain, slow, batch.next_seen, torch.zeros(24, 1, 2))
        for rows in torch.arange(24).split(8):
            optimizer.zero_grad()
            own = {name: each[rows] for name, each in batch.seen.items()}
            prediction = plain(own, batch.choice[rows], batch.parameters[rows])
            td_loss(prediction, (batch.reward + batch.discount * value)[rows], 1.0).backward()
            torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0)
            optimizer.step()
        for behind, ahead in zip(slow.parameters(), plain.parameters(), strict=True):
            behind.data.lerp_(ahead.data, 1 - 0.9**3)
    assert (online(*batch[:3]).q - before).abs().mean() > 0.1
    for ours, theirs in ((online, plain), (trainer.target, slow)):
        torch.testing.assert_close(ours(*batch[:3]).q, theirs(*batch[:3]).q, atol=3e-3, rtol=0)


def test_the_compiled_update_equals_the_eager_one(monkeypatch):
    """Tracing is what our code can break. Generating kernels takes minutes, and is torch's."""
    graphs, compile_ = [], torch.compile

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(
        torch, "compile", lambda f, **options: compile_(f, backend=backend, **options)
    )
    weights = []
    for compiled in (False, True):
        options = {"train_batch_size_per_learner": 8, "torch_compile_learner": compiled}
        trainer = trainer_of(random_network(TWO_LEGS), **options)
        trainer.update(random_batch(16), Terms())
        weights.append(trainer.optimizer.weights.numpy())
    assert graphs
    np.testing.assert_allclose(*weights, atol=1e-5)


@pytest.mark.parametrize("field", ["linear", "mlp"])
@pytest.mark.parametrize("space", [TWO_LEGS, Tuple([OneOf([box(0, 1, 2), box(0, 1)])] * 3)])
def test_an_update_never_waits_for_its_device(field, space, monkeypatch):
    """Meta tensors have no values, so any transfer to the host or mix of devices raises."""
    monkeypatch.setattr(
        "rllib_nodeq.nn.optimizer.adam", lambda *_, **__: None
    )  # It has no meta kernel.
    online = random_network(space, field=field, solver_steps=2).to("meta")
    batch = random_batch(4, "meta", online.curves.parts)
    trainer = trainer_of(online, train_batch_size_per_learner=4)
    statistics = trainer.update(batch, Terms(bootstraps=True, widens_gaps=True, bent=True))
    assert {value.device.type for value in statistics.values()} == {"meta"}
