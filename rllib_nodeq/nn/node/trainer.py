"""Gradient steps on a NODE Q-network, with as few operations per step as autograd allows."""

from collections.abc import Mapping

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, distributed, nn

from rllib_nodeq.nn.node.network import NodeQNetwork
from rllib_nodeq.nn.node.td import regret, td_loss, td_target
from rllib_nodeq.options import Options

# Targets for this many minibatches are computed together: they barely move in between.
_TARGET_GROUP = 4


class TrainerOptions(Options):
    """Settings of `QTrainer`. `docs/reference.md` explains each."""

    train_batch_size_per_learner: PositiveInt = 128
    grad_clip: PositiveFloat | None = 1.0
    tau: float = Field(0.02, gt=0, le=1)
    target_noise: NonNegativeFloat = 0.02
    solver_error_weight: NonNegativeFloat = 1.0
    torch_compile_learner: bool = False


def flatten_parameters(parameters: list[nn.Parameter]) -> Tensor:
    """Make `parameters` views of one vector, and return it."""
    vector = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(vector, parameters)
    return vector


class QTrainer:
    """Adam, gradient clipping and Polyak averaging, each as one operation on a flat vector.

    Args:
        online: The network to train, already on its device.
        target: A copy of it, which follows slowly.
        options: Hyperparameters.
        replicas: How many processes train data-parallel. Gradients are averaged over them.
    """

    def __init__(
        self, online: NodeQNetwork, target: NodeQNetwork, options: TrainerOptions, replicas: int = 1
    ) -> None:
        self.online, self.target, self.options = online.eval(), target.eval(), options
        self._replicas = replicas
        pairs = zip(online.parameters(), target.parameters(), strict=True)
        trained, following = zip(*(pair for pair in pairs if pair[0].requires_grad), strict=True)
        self._parameters = list(trained)
        self.weights = flatten_parameters(self._parameters)
        self._target_weights = flatten_parameters(list(following))
        self.weights.grad = self._gradient = torch.zeros_like(self.weights)
        self._predict, self._td_target = online.forward, td_target
        if options.torch_compile_learner:
            self._predict = torch.compile(online.forward, dynamic=False)
            self._td_target = torch.compile(td_target, dynamic=False)
        self.optimizer = torch.optim.Adam([self.weights], fused=not self.weights.is_meta)

    def train(
        self, batch: Mapping[str, Tensor], noise: Tensor, lr: float, action_gap: float = 0.0
    ) -> dict[str, Tensor]:
        """Take one step for each minibatch in `batch`, and return mean statistics.

        Args:
            batch: Columns `rows`, `choice`, `parameters`, `reward`, `discount` and `next_rows`,
                each of N rows, a multiple of the batch size.
            noise: [N, D] standard normal numbers.
            lr: The learning rate.
            action_gap: The share of each action's `regret` to take from its target.
        """
        self.online.action_gap.fill_(action_gap)
        self.optimizer.param_groups[0]["lr"] = lr
        for mine, theirs in zip(self.target.buffers(), self.online.buffers(), strict=True):
            mine.copy_(theirs)
        size, records = self.options.train_batch_size_per_learner, []
        noise = noise * self.options.target_noise
        for start in range(0, len(noise), size * _TARGET_GROUP):
            group = slice(start, start + size * _TARGET_GROUP)
            outcome = {name: batch[name][group] for name in ("reward", "discount", "next_rows")}
            targets = self._td_target(self.online, self.target, noise=noise[group], **outcome)
            taken = [batch[name][group] for name in ("rows", "choice", "parameters")]
            if action_gap:
                targets -= action_gap * regret(self.target, *taken)
            inputs = [column.split(size) for column in taken]
            self.online.encoder.train()
            records += [
                self._step(*each) for each in zip(*inputs, targets.split(size), strict=True)
            ]
            self.online.encoder.eval()
            steps = len(targets) // size
            self._target_weights.lerp_(self.weights, 1 - (1 - self.options.tau) ** steps)
        return {name: torch.stack([each[name] for each in records]).mean() for name in records[0]}

    def _step(
        self, rows: Tensor, choice: Tensor, parameters: Tensor, target: Tensor
    ) -> dict[str, Tensor]:
        prediction = self._predict(rows, choice, parameters)
        loss = td_loss(prediction, target, self.options.solver_error_weight)
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradient = torch.cat([each.reshape(-1) for each in gradients], out=self._gradient)
        if self._replicas > 1:
            distributed.all_reduce(gradient.div_(self._replicas))
        norm = gradient.dot(gradient).sqrt_()
        if self.options.grad_clip is not None:
            gradient.div_((norm / self.options.grad_clip).clamp_(min=1))
        self.optimizer.step()
        record = {"total_loss": loss.detach(), "q_mean": prediction.q.detach(), "grad_norm": norm}
        if prediction.error is not None:
            record["solver_error"] = prediction.error.detach()
        return record
