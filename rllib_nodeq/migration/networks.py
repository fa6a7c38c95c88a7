"""Stored Q-networks. One of format 1 has one chained part, and observations as one flat row."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_nodeq.spaces import Columns, ObservationCodec
from rllib_nodeq.spaces.slots import ActionLayout, Branch
from rllib_nodeq.spaces.tree import leaves


def stated_options(blueprint: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored network's settings. Those that it predates keep it as it was."""
    return {"acting_refinement": 1, "reward_head": False, **blueprint["options"]}


def upgrade_options(
    options: Mapping[str, Any], observation_space: spaces.Space, action_space: spaces.Space
) -> dict[str, Any]:
    """Spell out what format 1 read off the spaces."""
    layout = ActionLayout(action_space, in_order=True)
    first = layout.items[0] if layout.items else None
    by_position = isinstance(first, Branch) and len(layout.leaves[first.selector.leaf].path) == 1
    pictures = [
        leaf.key
        for leaf in leaves(observation_space)
        if isinstance(leaf.space, spaces.Box) and len(leaf.space.shape) in (2, 3)
        if sorted(leaf.space.shape)[-2] >= 8
    ]
    return {"width": 128, "training_resolution": 65, **options} | {
        "parameter_map": options.get("parameter_map") or ("in_order" if by_position else None),
        "action_structure": "chain",
        "pictures": pictures,
        "clip_observations": True,
        "team": "independent",
        "agent_ids": False,
        "share_alike": False,
    }


def split_rows(rows: np.ndarray, codec: ObservationCodec) -> Columns:
    """[..., size] flat rows -> their blocks."""
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in codec.blocks}
    ends = np.cumsum([field.place.stop - field.place.start for field in codec.fields])
    for field, piece in zip(codec.fields, np.split(rows, ends[:-1], axis=-1), strict=True):
        pieces[field.block].append(piece)
    return {name: np.concatenate(each, axis=-1) for name, each in pieces.items()}


def upgrade_weights(
    weights: Mapping[str, np.ndarray], observation_space: spaces.Space, pictures: Collection[str]
) -> dict[str, np.ndarray]:
    """Return a network's weights under their present names."""
    codec = ObservationCodec(observation_space, pictures)
    upgraded: dict[str, np.ndarray] = {
        "needs_mask": np.zeros((), "f4"),
        "normalizer.is_bent": np.zeros((), "f4"),
    }
    for name, values in weights.items():
        if name in ("normalizer.mean", "normalizer.gain"):
            for block, piece in split_rows(values, codec).items():
                piece = piece[:1] if codec.blocks[block].is_picture else piece
                upgraded[name.replace(".", f".{block}_")] = piece
                upgraded[f"normalizer.{block}_origin"] = np.zeros(len(piece), np.int64)
        else:
            is_curves = name.startswith(("fields.", "head.", "handovers."))
            upgraded[f"curves.{name}" if is_curves else name] = values
    return upgraded


def upgrade_module_state(
    state: Mapping[str, np.ndarray],
    observation_space: spaces.Space,
    pictures: Collection[str] | None,
) -> dict[str, np.ndarray]:
    """Return the weights of a module's online network and, if it has one, of its target."""
    upgraded: dict[str, np.ndarray] = {}
    for prefix in ("network.", "target."):
        own = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
        weights = upgrade_weights(own, observation_space, pictures or ()) if own else {}
        upgraded |= {prefix + name: values for name, values in weights.items()}
    return upgraded
