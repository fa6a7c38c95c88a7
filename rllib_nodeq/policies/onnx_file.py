"""Writing a policy as one ONNX file, by tracing the network's own code."""

import contextlib
import itertools
import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.node.fields import LinearField
from rllib_nodeq.options import plain
from rllib_nodeq.policies.decision_graph import Decision
from rllib_nodeq.policies.interface import Policy
from rllib_nodeq.policies.q_policy import QPolicy
from rllib_nodeq.spaces import space_to_json
from rllib_nodeq.spaces.sharing import Pair
from rllib_nodeq.storage.files import atomically


def export_onnx(
    policy: Policy, file: str | Path, *, agent: Any = None, mask_size: int | None = None
) -> list[dict[str, str]]:
    """Write all that turns observations into actions to `file`. Return its inputs and outputs.

    Args:
        policy: A NodeQ policy, as `load_policy` gives it.
        file: Where to write.
        agent: Export only this agent's network. Otherwise each of several networks has its own
            inputs and outputs, whose names start with its policy id.
        mask_size: The length of `info["action_mask"]`. By default, a policy that was trained
            under such masks takes a flag for each value of each discrete part.
    """
    if not isinstance(policy, QPolicy):
        raise NodeQError("Only NodeQ's policies can be exported to ONNX; this is a planning model.")
    if Path(file).is_dir() or "://" in str(file):
        raise NodeQError(f"{file} is not the name of a local file.")
    try:
        import onnxscript  # noqa: F401
    except ImportError:
        raise NodeQError(
            "Exporting needs the onnx extra: pip install 'rllib-nodeq[onnx]'."
        ) from None
    roles = _roles(policy, agent)
    graph = _Graph(
        {k: Decision(v.network, mask_size, list(v.agents) or [0]) for k, v in roles.items()}
    )
    program = _trace(graph)
    described = {prefix: role.described() for prefix, role in roles.items()}
    program.model.metadata_props["nodeq"] = json.dumps(described, default=plain)
    with atomically(Path(file).absolute()) as scratch:
        scratch.write_bytes(program.model_proto.SerializeToString())
    ends = {"input": program.model.graph.inputs, "output": program.model.graph.outputs}
    return [
        {"role": role, "name": each.name, "type": each.dtype.numpy().name, "shape": str(each.shape)}
        for role, values in ends.items()
        for each in values
    ]


class _Role(NamedTuple):
    """Agents, by their numbers, that have one network and the same spaces."""

    network: NodeQNetwork
    spaces: Pair
    agents: dict[int, Any]

    def described(self) -> dict[str, Any]:
        observations, actions = map(space_to_json, self.spaces)
        return {"observation_space": observations, "action_space": actions, "agents": self.agents}


def _roles(policy: QPolicy, only: Any) -> dict[str, _Role]:
    """Return the roles to export, by the prefix of their inputs and outputs."""
    roles: dict[str, _Role] = {}
    for name in policy.networks if only is None else [policy.policy_id(only)]:
        network, found = policy.networks[name], list[_Role]()
        is_exact = all(isinstance(field, LinearField) for field in network.curves.fields)
        if network.options.solver != "fused" and not is_exact:
            raise NodeQError(
                f"torchdiffeq's {network.options.solver} cannot be traced. Set solver=fused, and "
                "raise solver_steps if you need more precision."
            )
        widest = network.observation_space, network.action_space
        if only is not None:
            policy.seat(only)  # This refuses a policy's id where the network needs an agent.
        for number, (agent, own) in enumerate(policy.agents.items()):
            if own == name and (only == agent or only not in policy.agents):
                pair = (network.roster and network.roster.members[number]) or widest
                if pair not in [each.spaces for each in found]:
                    found.append(_Role(network, pair, {}))
                next(each for each in found if each.spaces == pair).agents[number] = agent
        for role in found or [_Role(network, widest, {})]:
            roles[f"{next(iter(role.agents.values())) if len(found) > 1 else name}/"] = role
    return roles if len(roles) > 1 else {"": next(iter(roles.values()))}


class _Graph(nn.Module):
    """Decisions side by side, by the prefix of their names. Each has a batch size of its own."""

    def __init__(self, decisions: Mapping[str, Decision]) -> None:
        super().__init__()
        self.decisions: Any = nn.ModuleList(decisions.values())
        self.inputs: dict[str, Tensor] = {}
        self.outputs: list[str] = []
        self.batches: list[dict[int, str]] = []
        for index, (prefix, decision) in enumerate(decisions.items()):
            # Two rows, since tracing takes a size of one to be fixed.
            rows = decision.inputs.items()
            self.inputs |= {prefix + name: torch.tensor(np.stack([row] * 2)) for name, row in rows}
            self.outputs += [prefix + name for name in decision.outputs]
            self.batches += [{0: f"batch_{index}" if prefix else "batch"}] * len(rows)
        ends = itertools.accumulate((len(each.inputs) for each in decisions.values()), initial=0)
        self._spans = list(itertools.pairwise(ends))

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        """Return every decision's outputs."""
        pairs = zip(self.decisions, self._spans, strict=True)
        return [each for decide, (start, end) in pairs for each in decide(*inputs[start:end])]


def _trace(graph: _Graph) -> Any:
    examples = list(graph.inputs.values())
    free = [{0: torch.export.Dim.DYNAMIC}] * len(examples)
    try:
        with _quietly(), torch.no_grad():
            # Only strict tracing lets `len(tensor)` stand for any batch size.
            traced = torch.export.export(
                graph.eval(), (examples,), dynamic_shapes=(free,), strict=True
            )
            program: Any = torch.onnx.export(
                traced,
                input_names=list(graph.inputs),
                output_names=graph.outputs,
                opset_version=18,
                custom_translation_table={torch.ops.prims.fma.default: _multiply_and_add},
                verbose=False,
            )
    except (RuntimeError, torch.onnx.OnnxExporterError) as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise NodeQError(
            "The network cannot be traced. An encoder or a field must be tensor operations, "
            f"with no branch or loop that depends on their values. PyTorch says: {reason}"
        ) from error
    pairs = zip(program.model.graph.inputs, graph.batches, strict=True)
    program.rename_axes({str(value.shape[0]): batch[0] for value, batch in pairs})
    return program


def _multiply_and_add(first: Any, second: Any, addend: Any) -> Any:
    """Tracing turns `addcmul_` into an operator that the exporter does not know."""
    from onnxscript import opset18 as op

    return op.Add(op.Mul(op.CastLike(first, addend), op.CastLike(second, addend)), addend)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide the exporter's remarks about its own workings."""
    usual = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(usual)
