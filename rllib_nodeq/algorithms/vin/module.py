"""The planning models as an RLModule."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from ray.rllib.algorithms.dqn.default_dqn_rl_module import (
    QF_NEXT_PREDS,
    QF_PREDS,
    QF_TARGET_NEXT_PREDS,
)
from ray.rllib.connectors.learner import AddNextObservationsFromEpisodesToTrainBatch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import (
    QNetAPI,
    SelfSupervisedLossAPI,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from rllib_nodeq.algorithms.nodeq.hyperparameters import interpolate
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin import GridTask, PlannerOptions, SharedPlans, build_planner
from rllib_nodeq.nn.vin.critic import Critic

# Collisions soon become too rare to learn from, so a move that is never tried counts a little too.
_WEIGHT_OF_UNTRIED = 0.004
_MARGIN, _WEIGHT_OF_COMPLEXITY = 2, 1e-4


def with_next_observations(*spaces: Any) -> AddNextObservationsFromEpisodesToTrainBatch:
    """Return the learner connector that `VINModule` needs under PPO."""
    return AddNextObservationsFromEpisodesToTrainBatch(*spaces)


class VINModule(TorchRLModule, ValueFunctionAPI, QNetAPI, TargetNetworkAPI, SelfSupervisedLossAPI):
    """A `Planner` and a `Critic`, for stock PPO and DQN.

    `model_config` takes the fields of `PlannerOptions`. Rows of a batch that share a map and a
    goal share one plan, and an env runner keeps its plans until it gets new weights.

    The planner also learns which moves are impossible, from what came of the agent's own. That
    takes next observations, so give PPO's config `learner_connector=with_next_observations`.
    """

    def setup(self) -> None:
        """Build the networks."""
        settings = self.model_config or {}
        task = GridTask.of(self.observation_space, self.action_space)
        self.planner = planner = build_planner(task, PlannerOptions.among(settings))
        if not planner.learns_from_rewards:
            raise NodeQError("This model learns only from demonstrations: use `nodeq imitate`.")
        self.critic = Critic(task.moves)
        self._epsilon = settings.get("epsilon")  # DQN's config adds it; no other does.
        self._exploring = SharedPlans(planner.survey, keep=True)
        self._greedy = SharedPlans(planner.plan, keep=True)

    def set_state(self, state: dict[str, Any]) -> None:
        """Load weights, and forget what the old ones planned."""
        super().set_state(state)
        self._forget()

    def _forget(self) -> None:
        self._exploring.clear()
        self._greedy.clear()

    def _scores(self, observations: Mapping[str, Tensor], planner: Any = None) -> Tensor:
        planner = planner or self.planner
        return SharedPlans(planner.survey, keep=False).scores(planner, observations)

    @torch.no_grad()
    def _forward_inference(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return {
            Columns.ACTIONS: self._greedy.scores(self.planner, batch[Columns.OBS]).argmax(dim=1)
        }

    @torch.no_grad()
    def _forward_exploration(
        self, batch: dict[str, Any], t: int = 0, **kwargs: Any
    ) -> dict[str, Any]:
        scores = self._exploring.scores(self.planner, batch[Columns.OBS])
        if self._epsilon is None:
            return {Columns.ACTION_DIST_INPUTS: scores}
        best = scores.argmax(dim=1)
        explores = torch.rand(len(best), device=best.device) < interpolate(self._epsilon, t)
        return {
            Columns.ACTIONS: torch.where(explores, torch.randint_like(best, scores.shape[1]), best)
        }

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        self._forget()
        if self._epsilon is None:
            scores = self._scores(batch[Columns.OBS])
            return {Columns.ACTION_DIST_INPUTS: scores, Columns.EMBEDDINGS: scores}
        now, following = batch[Columns.OBS], batch[Columns.NEXT_OBS]
        both = {Columns.OBS: {key: torch.cat([now[key], following[key]]) for key in now}}
        q, next_q = self.compute_q_values(both)[QF_PREDS].chunk(2)
        target = self.forward_target({Columns.OBS: following})[QF_PREDS]
        return {QF_PREDS: q, QF_NEXT_PREDS: next_q, QF_TARGET_NEXT_PREDS: target}

    def compute_self_supervised_loss(
        self, *, learner: Any, batch: dict[str, Any], **arguments: Any
    ) -> Tensor:
        """Return the algorithm's own loss, plus that of predicting which moves fail.

        Rewards only make a wall costly, and it is then crossed once the detour is long enough.
        """
        loss = learner.compute_loss_for_module(batch=batch, **arguments)
        if self.planner.learns_availability and Columns.NEXT_OBS in batch:
            return loss + self._availability_loss(batch)
        return loss

    def _availability_loss(self, batch: dict[str, Any]) -> Tensor:
        """A move fails if it leaves the agent in place, or ends the episode short of the goal."""
        now, reached = batch[Columns.OBS], batch[Columns.NEXT_OBS]["position"]
        is_lost = batch[Columns.TERMINATEDS].bool() & (reached != now["goal"]).any(dim=1)
        worked = (reached != now["position"]).any(dim=1) & ~is_lost
        plans = SharedPlans(lambda maps, _: self.planner.available(maps), keep=False)
        logits = plans.scores(self.planner, now)
        tried = nn.functional.one_hot(batch[Columns.ACTIONS].long(), logits.shape[1]).bool()
        # PPO ends each episode with a row that holds no move.
        is_real = batch.get(Columns.LOSS_MASK, torch.ones_like(worked))
        weights = torch.where(tried, 1.0, _WEIGHT_OF_UNTRIED) * is_real[:, None]
        signs = torch.where(tried & worked[:, None], 1, -1)
        # A hinge leaves alone what is right already, so the penalty can silence every neighbour
        # that does not matter. The rule then holds among denser walls than training showed.
        errors = weights * (_MARGIN - signs * logits).relu()
        return errors.mean() + _WEIGHT_OF_COMPLEXITY * self.planner.complexity()

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        """Return the [N] values of the batch's states."""
        if embeddings is None:
            with torch.no_grad():
                embeddings = self._scores(batch[Columns.OBS])
        return self.critic.value(embeddings)

    def compute_q_values(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Return the [N, A] Q, in units of reward."""
        return {QF_PREDS: self.critic.q(self._scores(batch[Columns.OBS]))}

    def make_target_networks(self) -> None:
        """Add the slow copies that DQN needs."""
        self.target_planner = copy.deepcopy(self.planner).requires_grad_(False)
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)

    def get_target_network_pairs(self) -> list[tuple[Any, Any]]:
        """Return each network with its slow copy."""
        return [(self.planner, self.target_planner), (self.critic, self.target_critic)]

    def forward_target(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Return the slow copies' [N, A] Q."""
        scores = self._scores(batch[Columns.OBS], self.target_planner)
        return {QF_PREDS: self.target_critic.q(scores)}
