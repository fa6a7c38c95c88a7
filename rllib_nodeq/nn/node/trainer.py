"""Updating a NODE Q-network: one function, which a CPU calls and a GPU replays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from rllib_nodeq.nn.node.conservative import penalized
from rllib_nodeq.nn.node.fields import Solution
from rllib_nodeq.nn.node.network import NodeQNetwork
from rllib_nodeq.nn.node.td import (
    Transitions,
    bent_target,
    next_value,
    regret,
    reward_target,
    td_loss,
)
from rllib_nodeq.nn.normalization import worth
from rllib_nodeq.nn.optimizer import FlatAdam, flatten_parameters
from rllib_nodeq.options import Options
from rllib_nodeq.spaces import LEGAL

#: Targets for this many minibatches are computed together: they barely move in between.
GROUP = 4
#: Takes a minibatch with its `target`, and the network's prediction.
type Loss = Callable[[dict[str, Tensor], Solution], Tensor]


class TrainerOptions(Options):
    """Settings of `QTrainer`. `docs/reference.md` explains each."""

    train_batch_size_per_learner: PositiveInt = 128
    grad_clip: PositiveFloat | None = 1.0
    tau: float = Field(0.02, gt=0, le=1)
    target_noise: NonNegativeFloat = 0.02
    solver_error_weight: NonNegativeFloat = 1.0
    torch_compile_learner: bool = False


class Terms(NamedTuple):
    """Which terms a target has, and whether outputs stand for their sinh."""

    bootstraps: bool = True
    widens_gaps: bool = False
    bent: bool = False
    conservative: bool = False
    is_timed: bool = False


class QTrainer:
    """Double Q-learning, in groups of minibatches.

    Args:
        online: The network to train, already on its device.
        target: A copy of it, which follows slowly.
        options: Hyperparameters.
        loss: By default, `td_loss`.
        replicas: How many processes train data-parallel.

    Attributes:
        conservatism: The weight of the conservative term. A CUDA graph sees it change.
    """

    def __init__(
        self,
        online: NodeQNetwork,
        target: NodeQNetwork,
        options: TrainerOptions,
        loss: Loss | None = None,
        replicas: int = 1,
    ) -> None:
        self.online, self.target, self.options = online.eval(), target.eval(), options
        self.optimizer = FlatAdam(online.parameters(), options.grad_clip, replicas)
        self.conservatism = torch.zeros_like(self.optimizer.lr)
        pairs = zip(online.parameters(), target.parameters(), strict=True)
        self._target_weights = flatten_parameters(
            [slow for fast, slow in pairs if fast.requires_grad]
        )
        self._loss = loss or (
            lambda batch, q: td_loss(q, batch["target"], options.solver_error_weight)
        )
        steps: list[Callable[..., Any]] = [online.features, online.solve, next_value]
        if options.torch_compile_learner:
            steps = [torch.compile(each, dynamic=False) for each in steps]
        self._features, self._solve, self._next_value = steps

    def share_scales(self) -> None:
        """Give the target network the online one's buffers."""
        for mine, theirs in zip(self.target.buffers(), self.online.buffers(), strict=True):
            mine.copy_(theirs)

    def update(
        self, batch: Transitions, terms: Terms, generator: torch.Generator | None = None
    ) -> dict[str, Tensor]:
        """Take a step for each minibatch of `batch`, and return the last one's statistics."""
        count = len(batch.reward) // self.options.train_batch_size_per_learner
        taken = {"choice": batch.choice, "parameters": batch.parameters}
        columns = {**batch.seen, **taken, "target": self._targets(batch, terms, generator)}
        if batch.own_reward is not None:
            columns["reward_target"] = reward_target(batch.own_reward)
        minibatches = list(
            zip(*(each.tensor_split(count) for each in columns.values()), strict=True)
        )
        self._set_training(True)
        for values in minibatches:
            minibatch = dict(zip(columns, values, strict=True))
            prediction, loss = self._whole_loss(minibatch, terms)
            norm = self.optimizer.step(loss)
        self._set_training(False)
        share = 1 - (1 - self.options.tau) ** len(minibatches)
        self._target_weights.lerp_(self.optimizer.weights, share)
        statistics = {"total_loss": loss, "q_mean": prediction.q, "grad_norm": norm}
        if prediction.error is not None:
            statistics["solver_error"] = prediction.error
        return {name: values.detach() for name, values in statistics.items()}

    def _whole_loss(self, minibatch: dict[str, Tensor], terms: Terms) -> tuple[Solution, Tensor]:
        """Return the network's prediction, and the loss with any further terms."""
        features, action = self._features(minibatch), (minibatch["choice"], minibatch["parameters"])
        if terms.conservative:
            legal = minibatch.get(LEGAL)
            prediction, excess = penalized(self.online.curves, features, legal, *action)
        else:
            prediction = self._solve(features, minibatch, *action)
        if terms.bent:
            minibatch["target"] = bent_target(prediction.q, minibatch["target"])
        loss = self._loss(minibatch, prediction)
        if terms.conservative:
            loss = loss + self.conservatism * excess.mean()
        if self.online.reward_head is not None:
            reward = self.online.reward_head(features, *action)
            loss = loss + td_loss(reward, minibatch["reward_target"], 0)
        return prediction, loss

    def _set_training(self, mode: bool) -> None:
        # A user's encoder may have dropout, and cuDNN's LSTM has no gradient outside this mode.
        if self.online.options.encoder is not None:
            self.online.encoder.train(mode)
        if self.online.memory is not None:
            self.online.memory.train(mode)

    def _targets(
        self, batch: Transitions, terms: Terms, generator: torch.Generator | None
    ) -> Tensor:
        targets = batch.reward / self.online.normalizer.value_scale
        if terms.bootstraps:
            noise = torch.empty_like(batch.parameters)
            noise.normal_(0, self.options.target_noise, generator=generator)
            # Logs cannot correct an overestimate, so learning from them keeps every guard.
            is_timed = terms.is_timed and not terms.conservative
            value = self._next_value(
                self.online, self.target, batch.next_seen, noise, batch.held, is_timed
            )
            targets.addcmul_(batch.discount, worth(value, terms.bent))
        if terms.widens_gaps:
            shortfall = regret(self.target, batch.seen, batch.choice, batch.parameters, terms.bent)
            targets.addcmul_(self.online.action_gap, shortfall, value=-1)
        return targets
