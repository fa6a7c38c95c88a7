"""CSV and Parquet tables with a row for each decision."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from nodeq_envs.tables import Table, TableError, column_key, read_chunks
from rllib_nodeq.data.logs.base import Logs, Origin, episode_key
from rllib_nodeq.data.logs.encoding import (
    Named,
    encode_actions,
    encode_observations,
    finite,
    refuse,
)
from rllib_nodeq.data.steps import Steps, select
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import refuse_unknown
from rllib_nodeq.spaces import ActionCodec, Codec, Columns
from rllib_nodeq.spaces.masks import MASK_KEY
from rllib_nodeq.spaces.parts import MAX_CHOICES
from rllib_nodeq.spaces.tree import assembler, leaves

_SINGLE = ("episode", "reward", "terminated", "duration")
_NUMBERED = ("observation", "choice", "parameter", MASK_KEY)
# A table's row holds what came of its decision. In `Steps`, that is in the next row.
_OUTCOME = {"reward": "its_reward", "duration": "its_duration", "terminated": "its_end"}


class TableLogs(Logs):
    """Its pieces are files, and an episode lies within one.

    Args:
        path: The file, or the folder of them.
        files: The tables.
        columns: Their own names for the usual columns: one name, or a list for numbered ones.
    """

    unlinked_decisions = 1

    def __init__(self, path: Path, files: Sequence[Path], columns: Mapping[str, Any]) -> None:
        super().__init__(path, files)
        self._names: dict[str, str] = {}
        for usual, own in columns.items():
            stem = re.sub(r"_\d+$", "", usual)
            refuse_unknown([stem if stem in _NUMBERED else usual], _SINGLE + _NUMBERED)
            names = [own] if isinstance(own, str) else own
            if usual in _NUMBERED:
                self._names |= {f"{usual}_{index}": name for index, name in enumerate(names)}
            elif len(names) == 1:
                self._names[usual] = names[0]
            else:
                raise NodeQError(f"data_columns must give one name for {usual}, not {own}.")

    def _name(self, usual: str) -> str:
        return self._names.get(usual, usual)

    def _numbered(self, table: Table, stem: str) -> list[str]:
        """Return the names of `stem_0`, `stem_1` and so on. A lone one may have no number."""
        keys = (re.fullmatch(rf"{stem}_(\d+)", key) for key in (*table.columns, *self._names))
        count = max((int(key[1]) + 1 for key in keys if key), default=0)
        if not count and stem in table:
            return [stem]
        return [self._name(f"{stem}_{index}") for index in range(count)]

    def _tables(self, piece: int) -> Iterator[Table]:
        required = {
            column_key(n): n for n in (*map(self._name, _SINGLE[:2]), *self._names.values())
        }
        return read_chunks(self.pieces[piece], list(required.values()))

    def origin(self) -> Origin:
        """Read the spaces off the table. A parameter's bounds are its extremes under its choice."""
        extremes: dict[int, np.ndarray] = {}
        with _reported():
            for table in (each for at in range(len(self.pieces)) for each in self._tables(at)):
                choice_names, size = self._numbered(table, "choice"), self._observed(table)
                if len(choice_names) > 1:
                    raise NodeQError(f"{table.path} has several choices. Name its task with --env.")
                choices = table.numbers(choice_names[0]) if choice_names else np.zeros(len(table))
                for name in choice_names:
                    faulty = (choices != choices.round()) | (np.abs(choices) >= MAX_CHOICES / 2)
                    refuse(faulty, name, "a choice is a small whole number.", table.error)
                values = _matrix(table, self._numbered(table, "parameter"), optional=True)
                for choice in map(int, np.unique(choices)):
                    known = extremes.get(choice, values[:0])
                    if known.shape[1] != values.shape[1]:
                        raise NodeQError(f"{table.path} has other parameters than earlier files.")
                    rows = np.concatenate([values[choices == choice], known])
                    extremes[choice] = np.stack([np.fmin.reduce(rows), np.fmax.reduce(rows)])
        observations = spaces.Box(-np.inf, np.inf, (len(size),), np.float32)
        return Origin(observations, *self._action_space(extremes, bool(choice_names)))

    def _action_space(
        self, extremes: Mapping[int, np.ndarray], has_choice: bool
    ) -> tuple[spaces.Space, dict[str, Any]]:
        first, boxes = min(extremes), []
        for choice in range(first, max(extremes) + 1):
            bounds = extremes.get(choice, np.zeros((2, 0)))
            used = np.flatnonzero(~np.isnan(bounds[0])).max(initial=-1) + 1
            low, high = np.nan_to_num(bounds[:, :used]).astype(np.float32)
            boxes.append(spaces.Box(low, high))
        has_parameters, choices = any(box.low.size for box in boxes), len(boxes)
        if not (has_choice or has_parameters):
            raise NodeQError(f"{self.path} has no column choice or parameter_0.")
        if not (has_choice and has_parameters):
            return (spaces.Discrete(choices, start=first) if has_choice else boxes[0]), {}
        parts: Any = (spaces.Discrete(choices, start=first), spaces.Tuple(boxes))
        return spaces.Tuple(parts), {"parameter_map": "in_order"}

    def _observed(self, table: Table) -> list[str]:
        return self._numbered(table, "observation") or ["observation_0"]

    def read(self, piece: int, codec: Codec) -> Iterator[Steps]:
        """Yield a file's rows. The latest of each episode waits to see whether another follows."""
        waiting: Columns = {}
        with _reported():
            for table in self._tables(piece):
                rows = self._rows(table, piece, codec)
                rows = {k: np.concatenate([waiting.get(k, v[:0]), v]) for k, v in rows.items()}
                steps, waiting = _linked(select(rows, np.argsort(rows["episode"], kind="stable")))
                if len(steps["last"]):
                    yield steps
        if len(waiting["last"]):
            yield _as_last(waiting)

    def _rows(self, table: Table, piece: int, codec: Codec) -> Columns:
        """Return each row as if it began its episode, with its `_OUTCOME`."""
        count, (episode, reward, terminated, duration) = len(table), map(self._name, _SINGLE)
        names, which = np.unique(table.names(episode), return_inverse=True)
        # A spreadsheet may write the number 7 as 7,0.
        keys = [episode_key(piece, re.sub(r"^(\d+)[.,]0+$", r"\1", name)) for name in names]
        lasted = table.numbers(duration) if duration in table else np.full(count, np.nan)
        refuse(lasted < 0, duration, "a duration cannot be negative.", table.error)
        return {
            **self._observations(table, codec),
            **self._actions(table, codec.actions),
            **{name: np.zeros(count, bool) for name in ("terminated", "last")},
            "explored": np.ones(count, bool),
            **{name: np.zeros(count, "i4") for name in ("agent", "time")},
            "episode": np.array(keys)[which],
            "reward": np.zeros(count, "f4"),
            "duration": np.full(count, np.nan, "f4"),
            "its_reward": finite(table.numbers(reward), reward, table.error),
            "its_duration": lasted.astype("f4"),
            "its_end": table.flags(terminated) if terminated in table else np.zeros(count, bool),
        }

    def _observations(self, table: Table, codec: Codec) -> Columns:
        space, names = codec.observation_space, self._observed(table)
        sizes = [math.prod(leaf.space.shape or ()) for leaf in leaves(space)]
        values = _matrix(table, names)
        if len(names) != sum(sizes):
            raise NodeQError(
                f"{table.path} has {len(names)} observation columns, but the task's observation "
                f"has {sum(sizes)} numbers."
            )
        batch = assembler(space)(np.split(values, np.cumsum(sizes)[:-1], axis=1))
        flags = [table.flags(name) for name in self._numbered(table, MASK_KEY)]
        masks = np.stack(flags, axis=1) if flags else None
        return encode_observations(codec, batch, masks, table.error)

    def _actions(self, table: Table, actions: ActionCodec) -> Columns:
        """Choices come in the space's order, and then the parameters in use, part by part."""
        selectors = sorted(slot for part in actions.parts for slot in part.selectors)
        chosen = self._numbered(table, "choice")
        chosen += [f"choice_{at}" if at else "choice" for at in range(len(chosen), len(selectors))]
        selection = {s: (table.numbers(n), n) for s, n in zip(selectors, chosen, strict=False)}
        names = self._numbered(table, "parameter")
        values = _matrix(table, names, optional=True)
        most = int(actions.counts.max(axis=1).sum()) + actions.shape[2]
        values = np.pad(values, [(0, 0), (0, most)], constant_values=np.nan)
        labels = np.array(names + [f"parameter_{at}" for at in range(len(names), values.shape[1])])

        def parameter(choices: np.ndarray, part: int, leg: int) -> Named:
            at = actions.counts[np.arange(part), choices[:, :part]].sum(axis=1) + leg
            return values[np.arange(len(table)), at], labels[at]

        return encode_actions(actions, selection, parameter, len(table), table.error)


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise NodeQError(str(error)) from None


def _matrix(table: Table, names: Sequence[str], optional: bool = False) -> np.ndarray:
    return np.array([table.numbers(name, optional) for name in names]).reshape(-1, len(table)).T


def _linked(rows: Columns) -> tuple[Steps, Columns]:
    """Pass outcomes on, among rows sorted by episode. Return the steps, and the rows that wait."""
    ends, index = rows["its_end"], np.arange(len(rows["episode"]))
    goes_on = np.append(np.diff(rows["episode"]) == 0, False) & ~ends
    follows = np.roll(goes_on, 1)
    first = np.maximum.accumulate(np.where(follows, 0, index))
    rows["time"] = (rows["time"][first] + index - first).astype("i4")
    for name in ("reward", "duration"):
        rows[name][follows] = rows[_OUTCOME[name]][goes_on]
    # A row that terminates is written twice: with its action, and as where that led.
    order = np.repeat(index, goes_on + 2 * ends)
    steps, is_end = select(rows, order), np.diff(order, prepend=-1) == 0
    for name, outcome in _OUTCOME.items():
        steps[name][is_end] = steps.pop(outcome)[is_end]
    steps["time"] += is_end
    return _ending(steps, is_end), select(rows, ~goes_on & ~ends)


def _as_last(rows: Columns) -> Steps:
    """End episodes that were cut off. Where their last decision led is unknown, so it is lost."""
    steps = {name: each for name, each in rows.items() if name not in _OUTCOME.values()}
    return _ending(steps, np.ones(len(rows["last"]), bool))


def _ending(steps: Steps, last: np.ndarray) -> Steps:
    for name in ("choice", "parameters", "explored"):
        steps[name][last] = 0
    return steps | {"last": last}
