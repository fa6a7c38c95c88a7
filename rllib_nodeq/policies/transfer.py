"""Carrying a network's weights over to one for a changed task, as far as they fit."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.encoders import DefaultEncoder
from rllib_nodeq.nn.node.heads import ChoiceHead
from rllib_nodeq.spaces.observations import Field

type Weights = dict[str, Tensor]


@torch.no_grad()
def transfer(old: NodeQNetwork, new: NodeQNetwork) -> list[str]:
    """Make `new` compute what `old` does, wherever they correspond. Return what did not fit.

    Readings correspond by their key and place, and choices and parameters by their number. A new
    reading starts with no weight, so it changes nothing until training has found it useful.
    """
    weights, notes = dict(old.state_dict()), list(_changes(old, new))
    pairs = [
        (before, after)
        for before in old.codec.observations.fields
        for after in new.codec.observations.fields
        if _is_same_reading(old, before, new, after)
    ]
    weights = {k: v for k, v in weights.items() if not k.startswith("normalizer.observation")}
    weights |= _scales(old, new, pairs)
    if isinstance(old.encoder, DefaultEncoder) and isinstance(new.encoder, DefaultEncoder):
        weights = {k: v for k, v in weights.items() if not k.startswith("encoder.convolutions")}
        weights |= _first_layers(old, new, pairs)
    modules = dict(old.named_modules())
    for name, module in new.named_modules():
        if isinstance(module, ChoiceHead) and name in modules:
            weights |= {f"{name}.{k}": v for k, v in _codes(modules[name], module).items()}
    if old.identity and new.identity:
        weights["identity.weight"] = _over(new.identity.weight.clone(), old.identity.weight)
    weights["needs_mask"] = new.needs_mask
    return notes + load_fitting(new, weights, needed=new.encoder)


def load_fitting(network: nn.Module, weights: Mapping[str, Tensor], needed: nn.Module) -> list[str]:
    """Load those `weights` that have the right shape, and name the layers that are left as new.

    Raises:
        NodeQError: If that is all of the part that is `needed`.
    """
    own = network.state_dict()
    fitting = {k: v for k, v in weights.items() if k in own and own[k].shape == v.shape}
    left = {name: each for name, each in network.named_parameters() if name not in fitting}
    if (wanted := set(needed.parameters())) and wanted <= set(left.values()):
        raise NodeQError(
            "The policy's weights do not fit this network. Leave the settings that shape it, such "
            "as width, as they were, or train from scratch."
        )
    network.load_state_dict(fitting, strict=False)
    layers = dict.fromkeys(name.rpartition(".")[0] or name for name in left)
    return [f"These layers start afresh: {', '.join(layers)}."] if layers else []


def _is_same_reading(old: NodeQNetwork, before: Field, new: NodeQNetwork, after: Field) -> bool:
    first, second = (
        (
            f.leaf.path,
            type(f.leaf.space),
            len(f.shape),
            n.codec.observations.blocks[f.block].is_picture,
        )
        for n, f in ((old, before), (new, after))
    )
    return first == second


def _over(new: Tensor, old: Tensor) -> Tensor:
    """Write `old` over the leading corner of `new`, in place."""
    corner = tuple(slice(min(sizes)) for sizes in zip(new.shape, old.shape, strict=True))
    new[corner] = old[corner]
    return new


def _entries(values: Tensor, field: Field) -> Tensor:
    """A field's view of a block's scales. A picture has only one."""
    return values if len(values) < field.place.stop else values[field.place].view(field.shape)


def _scales(old: NodeQNetwork, new: NodeQNetwork, pairs: Sequence[tuple[Field, Field]]) -> Weights:
    """Return the normaliser's buffers, with a gain of 0 for what has yet to be measured."""
    known, buffers = old.normalizer.state_dict(), new.normalizer.state_dict()
    scales = {k: torch.zeros_like(v) for k, v in buffers.items() if k.startswith("observation")}
    if bool(scales) != any(name.startswith("observation") for name in known):
        raise NodeQError("The policy's weights need normalize_observations as it was.")
    for before, after in pairs if scales else ():
        keys = {kind: f"{before.block}_{kind}" for kind in ("origin", "mean", "gain")}
        found = {kind: known[key] for kind, key in keys.items() if key in known}
        if "origin" in found and f"{after.block}_origin" not in scales:
            found["mean"] = found["mean"] + found.pop("origin")
        for kind, values in found.items():
            _over(_entries(scales[f"{after.block}_{kind}"], after), _entries(values, before))
    return {f"normalizer.{name}": values for name, values in scales.items()}


def _first_layers(
    old: NodeQNetwork, new: NodeQNetwork, pairs: Sequence[tuple[Field, Field]]
) -> Weights:
    """Return the default encoder's convolutions and first matrix, arranged for `new`."""
    matrices = [each.get_parameter("encoder.layers.0.weight") for each in (old, new)]
    given, matrix = matrices[0].clone(), torch.zeros_like(matrices[1])
    sources, targets = _columns(old, given), _columns(new, matrix)
    weights, pictures = dict[str, Tensor](), [_pictures(old), _pictures(new)]
    for before, after in pairs:
        source, target = sources[before.leaf.path], targets[after.leaf.path]
        if before.leaf.path in pictures[0]:
            index = list(pictures[1]).index(after.leaf.path)
            prefix = f"encoder.convolutions.{index}."
            weights |= pictures[0][before.leaf.path].state_dict(prefix=prefix)
            if before.shape != after.shape:
                continue
        elif (gains := getattr(old.normalizer, f"{before.block}_gain", None)) is not None:
            # A reading that never varied was always 0, so its weights are still random.
            source *= _entries(gains, before) != 0
        _over(target, source)
    # With no reading in common, zeros would leave nothing to learn from.
    fits = len(matrix) == len(given) and matrix.any()
    return weights | {"encoder.layers.0.weight": matrix if fits else torch.empty(0)}


def _pictures(network: NodeQNetwork) -> dict[tuple, nn.Module]:
    codec = network.codec.observations
    paths = [each.leaf.path for each in codec.fields if codec.blocks[each.block].is_picture]
    return dict(zip(paths, network.get_submodule("encoder.convolutions").children(), strict=True))


def _columns(network: NodeQNetwork, matrix: Tensor) -> dict[tuple, Tensor]:
    """Return each reading's [width, *shape] view of the first matrix: vectors, then pictures."""
    pictures, fields = _pictures(network), network.codec.observations.fields
    shapes: dict = {f.leaf.path: f.shape for f in fields if f.leaf.path not in pictures}
    shapes |= {path: (each.output_size,) for path, each in pictures.items()}
    views = matrix.split([math.prod(shape) for shape in shapes.values()], dim=1)
    return {k: v.view(len(v), *shapes[k]) for k, v in zip(shapes, views, strict=True)}


def _codes(old: ChoiceHead, new: ChoiceHead) -> Weights:
    """Return a head's weights with more or fewer parts or choices. New ones start flat."""
    alike = old.shape[1] == new.shape[1] and old.codes.in_features == new.codes.in_features
    if not alike or (old.mixtures is None) != (new.mixtures is None):
        return dict.fromkeys(("codes.weight", "codes.bias"), torch.empty(0))
    weights = {}
    for name, values in new.codes.named_parameters():
        before = old.codes.get_parameter(name).unflatten(0, (old.parts, *old.shape))
        after = torch.zeros_like(values).unflatten(0, (new.parts, *new.shape))
        weights[f"codes.{name}"] = _over(after, before * (old.gain / new.gain)).flatten(0, 2)
    if old.mixtures is not None and new.mixtures is not None:
        weights["mixtures"] = _over(new.mixtures.clone(), old.mixtures)
    return weights


def _changes(old: NodeQNetwork, new: NodeQNetwork) -> Iterator[str]:
    """Describe how the spaces differ."""
    before, after = (
        {field.leaf.name("observation"): field for field in each.codec.observations.fields}
        for each in (old, new)
    )
    for name in before | after:
        if name not in after:
            yield f"{name} is gone."
        elif name not in before or not _is_same_reading(old, before[name], new, after[name]):
            yield f"{name} is new."
        elif (shapes := (before[name].shape, after[name].shape))[0] != shapes[1]:
            yield f"{name} went from shape {shapes[0]} to {shapes[1]}; leading entries are matched."
    if old.options.share_alike and not new.options.share_alike:
        yield "Parts or choices no longer have a row each, so what they shared is learned again."
    first, second = old.codec.actions, new.codec.actions
    nouns = ("parts", "choices", "parameters")
    for noun, had, has in zip(nouns, first.shape, second.shape, strict=True):
        if had != has:
            yield f"The action went from {had} to {has} {noun}; leading ones are matched."
    corner = tuple(map(slice, np.minimum(first.shape, second.shape)))
    moved = (first.low[corner] != second.low[corner]) | (first.high[corner] != second.high[corner])
    if moved.any():
        yield "Parameters have other bounds, over which their curves are stretched."
