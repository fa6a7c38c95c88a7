"""The file of an exported policy: tensors, a JSON description, a version and a checksum."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.files import atomically, refuse_newer
from rllib_nodeq.options import plain

FORMAT_VERSION = 1
POLICY_FILE = "policy.safetensors"


def write_policy(
    folder: str | os.PathLike[str], contents: Mapping[str, Any], networks: Mapping[str, nn.Module]
) -> Path:
    """Write the file into `folder`, atomically, and return its path."""
    tensors = {
        f"{name}/{key}": tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, network in networks.items()
        for key, tensor in network.state_dict().items()
    }
    description = json.dumps(contents, default=plain)
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "description": description,
        "checksum": _checksum(description, tensors),
    }
    path = Path(folder) / POLICY_FILE
    with atomically(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, metadata))
    return path


class StoredPolicy:
    """A checked policy file, given by its path or its folder's."""

    def __init__(self, path: Path) -> None:
        self.path = file = path / POLICY_FILE if path.is_dir() else path
        if not file.is_file():
            raise NodeQError(f"No policy found: {file} does not exist.")
        try:
            with safetensors.safe_open(file, framework="pt") as stored:
                metadata, names = stored.metadata(), stored.keys()
                version = int(metadata["format_version"])
                self._tensors = {name: stored.get_tensor(name) for name in names}
        except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
            raise NodeQError(f"{file} is damaged or is not a policy: {error}") from None
        refuse_newer(file, version, FORMAT_VERSION)
        if metadata.get("checksum") != _checksum(metadata.get("description", ""), self._tensors):
            raise NodeQError(f"{file} is damaged: its checksum does not match.")
        self.contents: dict[str, Any] = json.loads(metadata["description"])

    def load_weights(self, name: str, network: nn.Module) -> None:
        """Give `network` the weights that were stored under `name`."""
        try:
            weights = {key: self._tensors[f"{name}/{key}"] for key in network.state_dict()}
            network.load_state_dict(weights)
        except (KeyError, RuntimeError) as error:
            raise NodeQError(
                f"The weights in {self.path} do not fit this network: {error}"
            ) from None


def _checksum(description: str, tensors: Mapping[str, Tensor]) -> str:
    checksum = zlib.crc32(description.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return str(checksum)
