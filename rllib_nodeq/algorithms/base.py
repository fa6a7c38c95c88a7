"""What every way to train shares: resources, checkpoints, failing safely, and its policy."""

import abc
import copy
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import ray
import torch
import tree
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_LEARNER_GROUP, COMPONENT_RL_MODULE
from ray.rllib.utils import metrics as names
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_nodeq.algorithms import private, runtime
from rllib_nodeq.algorithms.callbacks import reporting_callbacks
from rllib_nodeq.algorithms.checkpoints import Checkpoint, open_checkpoint, write_checkpoint
from rllib_nodeq.algorithms.config import BaseConfig
from rllib_nodeq.algorithms.stored_config import restore_config, store_config
from rllib_nodeq.errors import LearnerFailure, NodeQError
from rllib_nodeq.policies.interface import Policy
from rllib_nodeq.storage.locations import Location, published

logger = logging.getLogger(__name__)

#: Components of an algorithm's state, beside RLlib's `learner_group`.
PROGRESS, REPLAY = "progress", "replay"
_ITERATION = "training_iteration"
_SAMPLED = (names.ENV_RUNNER_RESULTS, names.NUM_ENV_STEPS_SAMPLED_LIFETIME)


class BaseAlgorithm(private.Algorithm):
    """An RLlib Algorithm whose checkpoints are data, and which always has a sound state to save.

    Attributes:
        kind: How checkpoints name this way to train.
        steps: How far training has come, in the unit of `total_steps`.
        interrupted: Whether the running iteration should end as soon as it can.
    """

    kind: ClassVar[str]
    config: Any

    @classmethod
    def default_resource_request(cls, config: Any) -> Any:
        """Return what one Tune trial needs, unless the cluster could never supply it."""
        request = super().default_resource_request(config)
        if ray.is_initialized():
            runtime.require_resources(request.bundles)
        return request

    def setup(self, config: Any) -> None:
        """Build runners and learners, on Ray if any of them is remote."""
        self.steps, self.interrupted = 0, False
        self._last_good: dict[str, Any] | None = None
        runtime.make_room(config)
        # Threads slow small networks down, and would take cores that Ray gives to others.
        torch.set_num_threads(max(1, int(config.num_cpus_for_main_process)))
        try:
            with reporting_callbacks():
                super().setup(config)
        except BaseException:
            self.cleanup()
            raise

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Start afresh in this process, so that Tune can reuse it for another trial."""
        self.cleanup()
        self.config = self.get_default_config().update_from_dict(new_config)
        self.config.validate()
        self.config.freeze()
        self.metrics = MetricsLogger(root=True, stats_cls_lookup=self.config.stats_cls_lookup)
        self.setup(self.config)
        return True

    def cleanup(self) -> None:
        """End the learners and the env runners, without waiting for any that is stuck."""
        private.kill_learners(self.learner_group)
        super().cleanup()

    @property
    def recipe(self) -> BaseConfig:
        """The config that this was built from, with settings by their bare names."""
        return self.config

    def used_settings(self) -> dict[str, Any]:
        """Return every setting, with the present value of each that is automatic."""
        return self.recipe.settings()

    def interrupt(self) -> None:
        """End the running iteration as soon as that is safe. A signal handler may call this."""
        self.interrupted = True

    def guard(self, rescue: Callable[[], None]) -> None:
        """Call `rescue`, in another thread, if an environment can no longer be interrupted."""

    def step(self) -> dict[str, Any]:
        """Return RLlib's results, with NumPy's numbers as Python's so that JSON takes them."""
        self._last_good = self._last_good or self._sound_state()
        try:
            with reporting_callbacks():
                result = super().step()
        finally:
            self.interrupted = False
        for level in (result, result.setdefault(names.ENV_RUNNER_RESULTS, {})):
            level[names.NUM_ENV_STEPS_SAMPLED_LIFETIME] = self.steps  # RLlib makes it a float.
        return tree.map_structure(lambda x: x.item() if isinstance(x, np.generic) else x, result)

    def log_result(self, result: dict[str, Any]) -> None:
        """Call `on_train_result`, once the iteration's work is safe."""
        self._last_good = self._sound_state()
        with reporting_callbacks():
            super().log_result(result)

    def log_steps(self) -> None:
        """Bring RLlib's own count, which it reads between iterations, to `steps`."""
        missing = self.steps - self.metrics.peek(_SAMPLED, default=0)
        runner = MetricsLogger(root=False)  # That count may only ever be aggregated.
        runner.log_value(_SAMPLED, missing, reduce="lifetime_sum")
        self.metrics.aggregate([runner.reduce()])

    def call_learners(self, functions: Sequence[Callable[[Any], Any]]) -> list[Any]:
        """Call each learner with its own function, or all with one, and return their results."""
        count = max(1, self.config.num_learners)
        functions = list(functions) * (count if len(functions) == 1 else 1)
        results = private.call_learners(self.learner_group, dict(enumerate(functions)))
        errors = [each for each in results if isinstance(each, BaseException)]
        for error in errors:
            if isinstance(cause := getattr(error, "cause", error), NodeQError):
                raise cause from None
        if errors:
            raise LearnerFailure(f"A learner has failed or died: {errors[0]}")
        return results

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        """Return a snapshot of `learner_group`, `progress` and `replay`, as plain data."""

        def is_wanted(name: str) -> bool:
            return private.is_wanted(self, name, components, not_components)

        state: dict[str, Any] = {_ITERATION: self.training_iteration}
        if is_wanted(COMPONENT_LEARNER_GROUP):
            # The first learner's stands for all, but a failure of any must show.
            others = [lambda _: None] * (self.config.num_learners - 1)
            [learner, *_] = self.call_learners([_learned, *others])
            state[COMPONENT_LEARNER_GROUP] = {COMPONENT_LEARNER: learner}
        if is_wanted(PROGRESS):
            state[PROGRESS] = self.get_progress()
        if is_wanted(REPLAY):
            state[REPLAY] = list(self.replay_shards())
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore any part of `get_state`, also over a live algorithm that has gone further."""
        if PROGRESS in state:
            self.set_progress(state[PROGRESS])
        if COMPONENT_LEARNER_GROUP in state:
            learned = state[COMPONENT_LEARNER_GROUP][COMPONENT_LEARNER]
            self.call_learners([lambda learner: learner.set_state(copy.deepcopy(learned))])
        if REPLAY in state:
            self.refill_replay(state[REPLAY])
        self._iteration: Any = state.get(_ITERATION, self.training_iteration)
        self._last_good = None
        self.sync_env_runners()

    def set_weights(self, weights: dict[str, Any]) -> None:
        """Load weights by module id, into the learners and the env runners."""
        self.set_state(
            {COMPONENT_LEARNER_GROUP: {COMPONENT_LEARNER: {COMPONENT_RL_MODULE: weights}}}
        )

    def get_progress(self) -> dict[str, Any]:
        """Return the driver's own state."""
        return {"steps": self.steps}

    def set_progress(self, progress: dict[str, Any]) -> None:
        """Restore the result of `get_progress`."""
        self.steps = progress["steps"]
        self.log_steps()

    def replay_shards(self) -> Iterator[Any]:
        """Yield the replay, in as many pieces as there are learners to hold it."""
        yield from ()

    def refill_replay(self, shards: Iterable[Any]) -> None:
        """Replace the replay by the result of `replay_shards`."""

    def sync_env_runners(self) -> None:
        """Give the env runners the learners' weights."""

    def _sound_state(self) -> dict[str, Any]:
        """Return the present state or, after a failure, the last good one. Leave out the replay."""
        try:
            state = self.get_state(not_components=REPLAY)
        except LearnerFailure:
            if self._last_good is None:
                raise
            return self._last_good
        arrays = tree.flatten(state[COMPONENT_LEARNER_GROUP])
        has_nan = any(isinstance(each, np.ndarray) and np.isnan(each.sum()) for each in arrays)
        return self._last_good if has_nan and self._last_good else state

    @property
    def sound_steps(self) -> int:
        """The steps that a checkpoint would hold: after a failure, maybe fewer than `steps`."""
        return self._sound_state()[PROGRESS]["steps"]

    def save_to_path(self, path: Any = None, *, filesystem: Any = None, **_: Any) -> str:
        """Write a checkpoint, with the policy, to a folder or a URI. Return where it is."""
        path = path or Path(self.logdir).with_name(f"{Path(self.logdir).name}-{self.steps}")
        state = self._sound_state()
        checkpoint = Checkpoint(self.kind, store_config(self.recipe), state, self.replay_shards())
        with published(path, filesystem) as folder:
            self._policy_in(state).save(folder)
            write_checkpoint(folder, checkpoint)
        return str(path if filesystem or "://" in str(path) else Path(path).absolute())

    def restore_from_path(
        self,
        path: Any,
        *,
        component: str | None = None,
        filesystem: Any = None,
        trust: Collection[str] = (),
    ) -> None:
        """Load a checkpoint, or one `component` such as `learner_group/learner/rl_module/ID`."""
        if component and isinstance(path, str | Path):
            path = str(path).rstrip("/").removesuffix(component)
        with open_checkpoint(path, self.kind, filesystem) as checkpoint:
            if component is None:
                self.restore_checkpoint(checkpoint, trust)
                return
            keys, part = component.split("/"), checkpoint.state
            for key in keys:
                if key not in part:
                    raise NodeQError(f"The checkpoint has no component {component!r}.")
                part = part[key]
            for key in reversed(keys):
                part = {key: part}
            self.set_state(part)

    def restore_checkpoint(self, checkpoint: Checkpoint, trust: Collection[str]) -> None:
        """Load all of an opened checkpoint."""
        self.set_state(checkpoint.state | {REPLAY: checkpoint.replays})

    @classmethod
    def from_checkpoint(
        cls, path: Any, filesystem: Any = None, *, trust: Collection[str] = (), **given: Any
    ) -> Any:
        """Build an algorithm from a checkpoint at a path, a URI or a Tune `Checkpoint`.

        Args:
            path: Where it is.
            filesystem: A PyArrow file system that `path` lies in.
            trust: Names of classes and environments that a checkpoint made elsewhere may run.
            **given: Settings to change, and any that is code with no importable name, such as a
                lambda as `policy_mapping_fn`.
        """
        with open_checkpoint(path, cls.kind, filesystem) as checkpoint:
            recipe = restore_config(cls.new_recipe(), checkpoint.config, given, trust)
            algo = cls.from_recipe(recipe, checkpoint)
            try:
                algo.restore_checkpoint(checkpoint, trust)
            except BaseException:
                algo.stop()
                raise
        return algo

    @classmethod
    def new_recipe(cls) -> BaseConfig:
        """Return a default config of the class of `recipe`."""
        return cls.get_default_config()

    @classmethod
    def from_recipe(cls, recipe: Any, checkpoint: Checkpoint) -> Any:
        """Build an algorithm of this class, into which `checkpoint` fits."""
        return cls(config=recipe)

    def greedy_policy(self) -> Any:
        """Return a snapshot of the present `Policy`, which needs no Ray."""
        return self._policy_in(self._sound_state())

    def _policy_in(self, state: dict[str, Any]) -> Policy:
        with torch.random.fork_rng(devices=[]):  # Building a network draws numbers.
            learned = state[COMPONENT_LEARNER_GROUP][COMPONENT_LEARNER]
            return self.policy_with(learned[COMPONENT_RL_MODULE])

    @abc.abstractmethod
    def policy_with(self, weights: dict[str, Any]) -> Policy:
        """Return a policy with the `weights` of each module."""

    def export_policy(self, folder: Location) -> Path:
        """Save the present policy into `folder` for `load_policy`, and return its file."""
        return self.greedy_policy().save(folder)


def _learned(learner: Any) -> dict[str, Any]:
    """Return a copy of a learner's weights, optimiser and whatever it adds."""
    state = learner.get_state(not_components="metrics_logger")
    # The first is a setting, and with the second RLlib would ignore older weights.
    skipped = ("should_module_be_updated", "weights_seq_no")
    return copy.deepcopy({name: each for name, each in state.items() if name not in skipped})
