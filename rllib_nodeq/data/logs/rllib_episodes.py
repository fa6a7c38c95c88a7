"""The Parquet files that RLlib writes under `output_write_episodes`: a packed episode a row.

RLlib's own readers of arrays and spaces would unpickle whatever a file holds, so these do not.
"""

import base64
import io
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from gymnasium import spaces

from rllib_nodeq.data.logs.base import Logs, Origin, episode_key
from rllib_nodeq.data.logs.trajectories import Trajectory, as_steps, stack_infos, stack_members
from rllib_nodeq.data.steps import Steps
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces import Codec

_EPISODES_PER_CHUNK = 64
_HINT = " If RLlib's normalize_actions was on, set actions_in_input_normalized=true."


def holds_episodes(path: Path) -> bool:
    """Whether `path` is such a file."""
    try:
        names = pq.read_schema(path).names
    except (OSError, pa.ArrowException):
        return False
    if {"eps_id", "obs", "new_obs"} <= set(names):
        raise NodeQError(f"{path} has no whole episodes. Record with output_write_episodes=True.")
    return names == ["item"]


class RLlibLogs(Logs):
    """Its pieces are files. A fragment of an episode is a trajectory that was cut off."""

    def __init__(self, path: Path, files: Sequence[Path], normalized: bool) -> None:
        super().__init__(path, files)
        self._normalized = normalized

    def origin(self) -> Origin:
        """Return the spaces of the first episode."""
        state = next(_states(self.pieces[0]), [{}])[0]
        seen, done = state.get("_observation_space"), state.get("_action_space")
        if not seen or not done:
            raise NodeQError(f"{self.path} does not hold its spaces. Name the task with --env.")
        return Origin(_space(seen), _space(done), {})

    def read(self, piece: int, codec: Codec) -> Iterator[Steps]:
        """Yield a file's rows."""
        file, row = self.pieces[piece], 0
        for states in _states(file):
            trajectories = {}
            for state in states:
                row += 1
                place = f"{file}, row {row}"
                try:
                    if _buffer(state["rewards"]):
                        trajectories[episode_key(piece, row)] = place, _trajectory(state, codec)
                except (LookupError, TypeError, NodeQError) as error:
                    raise NodeQError(f"{place} is no episode of this task: {error}") from None
            try:
                yield from [as_steps(trajectories, codec, self._normalized)] if trajectories else ()
            except NodeQError as error:
                hint = _HINT if "outside its bounds" in str(error) else ""
                raise NodeQError(f"{error}{hint}") from None


def _states(path: Path) -> Iterator[list[dict[str, Any]]]:
    try:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(_EPISODES_PER_CHUNK):
                yield [
                    msgpack.unpackb(each, object_hook=_array, strict_map_key=False)
                    for each in batch["item"].to_pylist()
                ]
    except (OSError, LookupError, TypeError, ValueError, pa.ArrowException) as error:
        raise NodeQError(f"Cannot read {path} as RLlib's episodes: {error!r}") from None


def _array(packed: dict[Any, Any]) -> Any:
    """Decode msgpack-numpy's form of a number or an array. One of objects is left out."""
    if b"nd" not in packed:
        return packed
    if packed.get(b"kind"):
        return None
    return np.frombuffer(packed[b"data"], packed[b"type"]).reshape(packed.get(b"shape", ()))


def _buffer(state: dict[str, Any]) -> list[Any]:
    if state["finalized"]:
        raise NodeQError("it was packed after to_numpy(), which RLlib's recorder never does.")
    return state["data"][state["lookback"] :]


def _trajectory(state: dict[str, Any], codec: Codec) -> Trajectory:
    observations, actions, rewards, infos = (
        _buffer(state[name]) for name in ("observations", "actions", "rewards", "infos")
    )
    return Trajectory(
        stack_members(codec.observation_space, observations, "observation"),
        stack_members(codec.action_space, actions, "action"),
        np.array(rewards, np.float64).ravel(),
        bool(state["is_terminated"]),
        stack_infos([each or {} for each in infos]),
        state["t_started"],
    )


def _space(packed: dict[str, Any]) -> spaces.Space:
    def array(text: str) -> np.ndarray:
        return np.load(io.BytesIO(zlib.decompress(base64.b64decode(text))))

    match packed:
        case {"space": "box", "low": low, "high": high, "dtype": dtype}:
            return spaces.Box(array(low), array(high), dtype=dtype)
        case {"space": "discrete", "n": n}:
            return spaces.Discrete(n, start=packed.get("start", 0))
        case {"space": "multi-discrete", "nvec": sizes}:
            return spaces.MultiDiscrete(array(sizes))
        case {"space": "multi-binary", "n": n}:
            return spaces.MultiBinary(n)
        case {"space": "tuple", "spaces": parts}:
            return spaces.Tuple(map(_space, parts))
        case {"space": "dict", "spaces": parts}:
            return spaces.Dict([(key, _space(part)) for key, part in parts.items()])
    raise NodeQError(f"RLlib's {packed.get('space')} space is not supported.")
