"""Reading and writing Minari data sets."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rllib_nodeq.data.logs.base import Logs, Origin, episode_key
from rllib_nodeq.data.logs.trajectories import Trajectory, as_steps
from rllib_nodeq.data.steps import Steps
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces import Codec
from rllib_nodeq.storage.files import atomically, read_json

_METADATA, _OUR_KEY = "metadata.json", "rllib_nodeq"
_ROWS_PER_PIECE, _EPISODES_PER_WRITE = 16_384, 64


def minari_folder(path: Path) -> Path | None:
    """Return the `data` folder of the data set at `path`, if there is one."""
    return next((each for each in (path / "data", path) if (each / _METADATA).is_file()), None)


class MinariLogs(Logs):
    """A data set in any of Minari's formats. Its pieces are ranges of episodes."""

    def __init__(self, path: Path) -> None:
        self._said = said = read_json(path / _METADATA)
        # Without the spaces, Minari would import and run whatever environment the file names.
        for key in {"observation_space", "action_space", "total_episodes"} - said.keys():
            raise NodeQError(f"{path / _METADATA} has no {key}. Save the data set again.")
        episodes = said["total_episodes"]
        size = max(1, _ROWS_PER_PIECE * episodes // max(1, said.get("total_steps", 0)))
        super().__init__(path, [range(episodes)[at : at + size] for at in range(0, episodes, size)])

    @contextlib.contextmanager
    def _storage(self) -> Iterator[Any]:
        from minari.dataset.minari_storage import MinariStorage  # Slow to import.

        try:
            yield MinariStorage.read(self.path)
        except NodeQError:
            raise
        except (OSError, LookupError, ValueError) as error:
            raise NodeQError(f"Cannot read the Minari data set {self.path}: {error}") from None

    def origin(self) -> Origin:
        """Return what `write_minari` noted or, failing that, what Gymnasium's spec says."""
        spec = json.loads(self._said.get("env_spec") or "{}")
        env = None if spec.get("additional_wrappers") else spec.get("id")
        said = Origin._make(
            [None, None, {}, spec.get("max_episode_steps"), env, spec.get("kwargs")]
        )
        with self._storage() as storage:
            return said._replace(
                observation_space=storage.observation_space,
                action_space=storage.action_space,
                **self._said.get(_OUR_KEY, {}),
            )

    def read(self, piece: int, codec: Codec) -> Iterator[Steps]:
        """Yield a piece's rows."""
        with self._storage() as storage:
            trajectories = {
                episode_key(0, each["id"]): (f"{self.path}, episode {each['id']}", _read(each))
                for each in storage.get_episodes(self.pieces[piece])
                if len(each["rewards"])
            }
        if trajectories:
            yield as_steps(trajectories, codec)

    def count(self, codec: Codec) -> int:
        """Return the number of decisions, which the data set states."""
        return self.require_some(self._said.get("total_steps", 0))


def _read(episode: dict[str, Any]) -> Trajectory:
    arrays = (episode[name] for name in ("observations", "actions", "rewards"))
    return Trajectory._make([*arrays, bool(episode["terminations"][-1]), episode["infos"] or {}, 0])


def write_minari(path: Path, origin: Origin, trajectories: Iterable[Trajectory]) -> None:
    """Write a new data set, which `minari.MinariDataset(path / "data")` opens."""
    import minari
    from minari.dataset.minari_storage import MinariStorage

    name = re.sub(r"-v\d+$|[^\w-]", "", path.name) or "logs"
    with atomically(path.absolute()) as scratch:  # Minari fails on a relative path.
        scratch.mkdir()
        try:
            storage = MinariStorage.new(scratch / "data", *origin[:2], jpeg_encoding=False)
        except NotImplementedError as error:
            raise NodeQError(f"Minari cannot store this task. {error}.") from None
        noted = {key: getattr(origin, key) for key in Origin._fields[2:]}
        storage.update_metadata(
            {"dataset_id": f"{name}-v0", "minari_version": minari.__version__, _OUR_KEY: noted}
        )
        for batch in itertools.batched(trajectories, _EPISODES_PER_WRITE):
            storage.update_episodes(map(_buffer, batch))


def _buffer(trajectory: Trajectory) -> Any:
    from minari.data_collector import EpisodeBuffer

    rewards: Any = trajectory.rewards
    last: Any = np.arange(len(rewards)) == len(rewards) - 1
    return EpisodeBuffer(
        observations=trajectory.observations,
        actions=trajectory.actions,
        rewards=rewards,
        terminations=last & trajectory.terminated,
        truncations=last & (not trajectory.terminated),
        infos=dict(trajectory.infos),
    )
