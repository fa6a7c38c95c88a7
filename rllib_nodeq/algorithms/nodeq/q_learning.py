"""One policy's learning on one learner: its replay, its calibration and its updates."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed

from rllib_nodeq.algorithms import private
from rllib_nodeq.algorithms.nodeq.defaults import defaults_for
from rllib_nodeq.algorithms.nodeq.hyperparameters import AlgorithmOptions
from rllib_nodeq.data.batches import Batches
from rllib_nodeq.data.experience import Calibration, Experience, Horizon
from rllib_nodeq.data.replay import Returns, bytes_per_decision
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.graphs import Graphed
from rllib_nodeq.nn.node.mixing import Mixer
from rllib_nodeq.nn.node.trainer import GROUP, QTrainer, Terms

# Scales drift ever more slowly, so they are renewed when the steps have grown by this factor.
_CALIBRATION_GROWTH = 1.03
# With fewer, the latest one or two would fill each batch, and a mishap in them become a habit.
_EPISODES_FOR_RECENCY = 64
# Saving a checkpoint copies the replay, so a full one may take at most half of the memory.
_DEFAULT_MEMORY_SHARE, _MAX_MEMORY_SHARE = 0.3, 0.5


def replay_capacity(
    network: NodeQNetwork, options: AlgorithmOptions, memory: float, logged: int = 0
) -> int:
    """Return the decisions to keep in `memory` bytes: as asked, or a default that fits."""
    extra = 4 * network.memory.state_size if network.memory else 0
    if network.team and network.roster:
        extra += 8 * (1 + len(network.roster.members) + network.roster.state_size)
    size, requested = bytes_per_decision(network.codec, extra), options.replay_capacity
    if requested is None:
        # Old decisions carry the n-step returns, and the partners, of an old policy.
        share = defaults_for(network.codec.actions).replay_share
        recent = min(max(int(options.total_steps * share), 30_000), 1_000_000) + logged
        return max(1, min(recent, int(memory * _DEFAULT_MEMORY_SHARE / size)))
    if requested > (most := int(memory * _MAX_MEMORY_SHARE / size)):
        raise NodeQError(
            f"replay_capacity={requested:,} needs up to {requested * size / 1e9:,.1f} GB, and as "
            f"much again to checkpoint, but a policy has {memory / 1e9:.1f} GB here. "
            f"At most {most:,} fits."
        )
    return requested


class QLearning:
    """Draws from a replay on the trainer's device, and updates in groups.

    Args:
        trainer: Holds the networks.
        options: The policy's settings.
        horizon: What they and the task say about time.
        policies: How many share this learner's memory.
        logged: How many decisions the logs hold.

    Attributes:
        updates: How many gradient steps have been taken.
        used: The values of automatic settings, and the facts that others follow from.
    """

    def __init__(
        self,
        trainer: QTrainer,
        options: AlgorithmOptions,
        horizon: Horizon,
        policies: int,
        logged: int = 0,
    ) -> None:
        self.trainer, self.options = trainer, options
        network, device = trainer.online, trainer.optimizer.weights.device
        is_gpu, self._replicas = device.type == "cuda", max(1, options.num_learners)
        memory = torch.cuda.mem_get_info(device)[1] if is_gpu else private.memory_limit()
        capacity = replay_capacity(network, options, memory / policies, logged)
        team_size = len(network.roster.members) if network.team and network.roster else 0
        if team_size and options.action_gap:
            raise NodeQError("A team's Q has no action gap. Leave action_gap at its default.")
        defaults = defaults_for(network.codec.actions)
        horizon = horizon._replace(n_step_share=defaults.n_step_share, is_markov=not network.memory)
        self.experience = Experience(network.codec, capacity, horizon, device, team_size)
        self._batches = Batches(self.experience.replay, network)
        # The order of logs says nothing about how near they are to the policy.
        self._full_recency = 1 if logged else defaults.recency
        self._generator = torch.Generator(device)
        self.graph = Graphed(self._group, is_gpu and self._replicas == 1, self._generator)
        self.updates, self._latest = 0, dict[str, Tensor]()
        self.used: dict[str, Any] = {
            "replay_capacity": capacity,
            "foresight": 100.0,
            "episode_length": 1.0,
        }
        self.forget_calibration()

    def forget_calibration(self) -> None:
        """Calibrate before the next update, as the data or the weights have been replaced."""
        self._calibration: Calibration | None = None
        self._calibration_due = -math.inf

    def train(self, since: int, step: int, seed: int) -> None:
        """Take the gradient steps that fell due between two counts of environment steps."""
        due = self.options.updates_due(step) - self.options.updates_due(since)
        if due <= 0 or not (self._calibration or self._every_shard_has_data()):
            return
        self._generator.manual_seed(seed)
        if step >= self._calibration_due:
            self._calibrate()
            self._calibration_due = step + abs(step) * (_CALIBRATION_GROWTH - 1)
        assert self._calibration is not None
        self.used["learning_rate"] = rate = self.options.learning_rate(step)
        self.trainer.optimizer.lr.fill_(rate)
        self.trainer.conservatism.fill_(weight := self.options.conservatism_at(step))
        terms = self._terms._replace(conservative=weight > 0)
        replay, returns = self.experience.replay, self._calibration.returns
        for done in range(0, due, GROUP):
            count = min(GROUP, due - done)
            self._latest = self.graph(count, terms, returns, self.used["recency"], replay.version)
        self.updates += due

    def _group(
        self, count: int, terms: Terms, returns: Returns, recency: float, _: int
    ) -> dict[str, Tensor]:
        """Take `count` steps. The replay's version keeps a graph from reading old columns."""
        size = self.options.train_batch_size_per_learner
        batch = self._batches.draw(count, size, returns, self._generator, recency)
        return self.trainer.update(batch, terms, self._generator)

    def _every_shard_has_data(self) -> bool:
        answers = [len(self.experience.replay) > 0] * self._replicas
        if self._replicas > 1:
            distributed.all_gather_object(answers, answers[0])
        return all(answers)

    def _calibrate(self) -> None:
        self._calibration = known = self._agreed(lambda: self.experience.calibrate(self._generator))
        network, has_future = self.trainer.online, known.returns.discounting.gamma > 0
        length = 0 if network.team else known.episode_length
        gap = self.options.action_gap_for(length, known.foresight)
        network.normalizer.load(known.scales)
        network.action_gap.fill_(gap)
        network.needs_mask.fill_(known.has_masks)
        if network.memory is not None:
            network.memory.time_gain.fill_(1 / known.mean_duration if known.mean_duration else 0)
        if isinstance(network.team, Mixer) and "world" in known.scales:
            network.team.mean[:], network.team.gain[:] = map(torch.tensor, known.scales["world"])
        self.trainer.share_scales()
        is_bent, is_timed = bool(known.scales["is_bent"]), known.discounting.by_duration
        self._terms = Terms(has_future, gap > 0, is_bent, is_timed=is_timed)
        episodes = len(self.experience.replay) / max(known.episode_length, 1)
        is_varied = episodes >= _EPISODES_FOR_RECENCY or not has_future
        self.used["recency"] = self._full_recency if is_varied else 1
        self.used |= {"n_step": known.returns.n_step, "action_gap": gap}
        self.used |= {"episode_length": known.episode_length, "foresight": known.foresight}

    def _agreed(self, decide: Callable[[], Calibration]) -> Calibration:
        """Return the first learner's decision, which all must follow."""
        decisions = [decide()]
        if self._replicas > 1:
            distributed.broadcast_object_list(decisions, src=0)
        return decisions[0]

    def statistics(self) -> dict[str, float]:
        """Return the metrics. This waits for the device."""
        means = [each.mean() for each in self._latest.values()]
        latest = dict(zip(self._latest, torch.stack(means).tolist() if means else [], strict=True))
        settings = {k: self.used[k] for k in ("learning_rate", "action_gap") if k in self.used}
        size = len(self.experience.replay)
        return latest | settings | {"num_updates_lifetime": self.updates, "replay_size": size}

    def get_state(self) -> dict[str, Any]:
        """Return a snapshot of all but the networks, the optimiser and the replay."""
        used = {name: each for name, each in self.used.items() if name != "replay_capacity"}
        return {"updates": self.updates, "used": used, "experience": self.experience.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `get_state`."""
        self.updates, self._latest = state["updates"], {}
        self.used |= state["used"]
        self.experience.set_state(state["experience"])
        self.forget_calibration()


def has_diverged(statistics: dict[str, float]) -> bool:
    """Whether the latest gradient was not finite."""
    return not math.isfinite(statistics.get("grad_norm", 0))
