"""Dividing an action into parts, each of which is one term of Q."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces.slots import ActionLayout, Branch, Item, Slot, flattened

#: `in_order`, or each choice's slots, by number or by name.
type ParameterMap = Literal["in_order"] | Sequence[Sequence[int | str]] | None
type Structure = Literal["chain", "sum"]

MAX_CHOICES, MAX_PARAMETERS, MAX_PARTS = 65_536, 64, 4096
# Up to these sizes, a choice with its parameters is cheap to maximise jointly.
_CHAINED_PARAMETERS, _JOINT_CHOICES = 4, 64
_FEW_SELECTORS, _JOINT_CHOICES_OF_FEW = 3, 4096


class Part(NamedTuple):
    """One joint choice of all `selectors`, and for each of its values the slots that it sets."""

    selectors: list[Slot]
    parameters: list[list[Slot]]


def structure_for(layout: ActionLayout, parameter_map: ParameterMap) -> Structure:
    """Return `chain` for one small decision, and `sum` for many, or for many parameters."""
    selectors = _selectors(layout.items)
    choices = math.prod(slot.levels for slot in selectors)
    branches = [item for item in layout.items if isinstance(item, Branch)]
    if _is_listed(parameter_map):
        return "chain"
    most = _JOINT_CHOICES_OF_FEW if len(selectors) <= _FEW_SELECTORS else _JOINT_CHOICES
    if len(branches) > 1 or (len(selectors) > 1 and choices > most):
        return "sum"
    longest = len(layout.items) - len(selectors) + sum(map(_longest, branches))
    # Several controls with no choice among them are usually joints, which act apart.
    return "chain" if longest <= (_CHAINED_PARAMETERS if choices > 1 else 2) else "sum"


def divide(layout: ActionLayout, structure: Structure, parameter_map: ParameterMap) -> list[Part]:
    """Return one part for a `chain`; for a `sum`, one for each decision of the action."""
    if structure == "chain":
        return [_joint(layout, parameter_map)]
    if _is_listed(parameter_map):
        raise NodeQError(
            "A parameter_map of slots describes one choice: set action_structure=chain."
        )
    parts = list(_separate(layout.items))
    if len(parts) > MAX_PARTS:
        raise NodeQError(f"The action has {len(parts):,} parts; the limit is {MAX_PARTS:,}.")
    return parts


def require_certain_order(layout: ActionLayout, parameter_map: ParameterMap) -> None:
    """Refuse slots by number across keys that Gymnasium may have sorted behind the user's back."""
    if not _is_listed(parameter_map) or not any(
        isinstance(slot, int) for slots in parameter_map or () for slot in slots
    ):
        return
    used = {layout.leaves[slot.leaf].path for slot in _free(layout)}
    for parent in {path[:depth] for path in used for depth in range(len(path))}:
        depth = len(parent)
        keys = [leaf.path[depth] for leaf in layout.leaves if leaf.path[:depth] == parent]
        is_sorted = all(isinstance(key, str) for key in keys) and keys == sorted(keys)
        if is_sorted and len({path[depth] for path in used if path[:depth] == parent}) > 1:
            names = list(dict.fromkeys(layout.leaves[slot.leaf].key for slot in _free(layout)))
            raise NodeQError(
                "Gymnasium sorts a Dict's keys, so the order in which you wrote them is lost. "
                f"Name the slots of parameter_map instead of numbering them: {names}."
            )


def _is_listed(parameter_map: ParameterMap) -> bool:
    return parameter_map not in (None, "in_order")


def _selectors(items: Sequence[Item]) -> list[Slot]:
    return [slot for slot in (next(flattened([item])) for item in items) if slot.is_choice]


def _longest(branch: Branch) -> int:
    return max(len(list(flattened(each))) for each in branch.alternatives)


def _free(layout: ActionLayout) -> list[Slot]:
    selectors = set(_selectors(layout.items))
    return [slot for slot in flattened(layout.items) if slot not in selectors]


def _joint(layout: ActionLayout, parameter_map: ParameterMap) -> Part:
    selectors = _selectors(layout.items)
    count = math.prod(slot.levels for slot in selectors)
    if count > MAX_CHOICES:
        raise NodeQError(
            f"The action's discrete parts make {count:,} joint choices; the limit is "
            f"{MAX_CHOICES:,}. Set action_structure=sum, or make ordered parts an integer Box."
        )
    if _is_listed(parameter_map):
        parameters = _listed(layout, parameter_map or (), count)
    else:
        options: list[list[list[Slot]]] = [
            [list(flattened(each)) for each in item.alternatives]
            if isinstance(item, Branch)
            else ([[]] * item.levels if item.is_choice else [[item]])
            for item in layout.items
        ]
        parameters = [list(itertools.chain(*each)) for each in itertools.product(*options)]
    if (longest := max(map(len, parameters))) > MAX_PARAMETERS:
        raise NodeQError(
            f"A chain of {longest} parameters is too long; the limit is {MAX_PARAMETERS}. "
            "Set action_structure=sum."
        )
    return Part(selectors, parameters)


def _listed(layout: ActionLayout, entries: Sequence[Sequence], count: int) -> list[list[Slot]]:
    if len(entries) != count:
        raise NodeQError(
            f"parameter_map has {len(entries)} entries, but the action has {count} choices. "
            "Give one list of slots per choice, empty where it has no parameter."
        )
    free = _free(layout)
    named: dict[int | str, list[Slot]] = {index: [slot] for index, slot in enumerate(free)}
    for slot in free:
        key = layout.leaves[slot.leaf].key
        named.setdefault(key, []).append(slot)
        named[f"{key}[{slot.position}]"] = [slot]
    parameters = [[slot for name in entry for slot in named.get(name, ())] for entry in entries]
    for entry, slots in zip(entries, parameters, strict=True):
        if len(set(slots)) < len(slots) or not named.keys() >= set(entry):
            keys = list(dict.fromkeys(layout.leaves[slot.leaf].key for slot in free))
            raise NodeQError(
                f"parameter_map entry {list(entry)} must hold distinct slots below {len(free)}, "
                f"or names such as {keys[:8]}."
            )
    return parameters


def _separate(items: Sequence[Item]) -> Iterator[Part]:
    arrays: dict[int, list[Slot]] = {}
    for item in items:
        if isinstance(item, Slot):
            arrays.setdefault(item.leaf, []).append(item)
        elif _longest(item) <= _CHAINED_PARAMETERS:
            yield Part([item.selector], [list(flattened(each)) for each in item.alternatives])
        else:
            arrays[item.selector.leaf] = [item.selector]
            for alternative in item.alternatives:
                yield from _separate(alternative)
    choices = [slots for slots in arrays.values() if slots[0].is_choice]
    boxes = [slots for slots in arrays.values() if not slots[0].is_choice]
    for selectors in choices:
        # N choices beside N parameters are N devices. Every number is set either way, so a wrong
        # pairing could cost only precision.
        own: list[list[Slot]] = [[] for _ in selectors]
        for slots in list(boxes) if len(selectors) > 1 else ():
            each, left = divmod(len(slots), len(selectors))
            if not left and len(own[0]) + each <= _CHAINED_PARAMETERS:
                boxes.remove(slots)
                own = [[*a, *b] for a, b in zip(own, itertools.batched(slots, each), strict=True)]
        for selector, slots in zip(selectors, own, strict=True):
            yield Part([selector], [slots] * selector.levels)
    for slot in itertools.chain(*boxes):
        yield Part([], [[slot]])
