"""The file of an exported policy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.storage.archive import read_archive, write_archive
from rllib_nodeq.storage.locations import Location, fetched, published

POLICY_FILE = "policy.safetensors"


def write_policy(
    folder: Location, contents: Mapping[str, Any], networks: Mapping[str, nn.Module]
) -> Path:
    """Write the file into `folder`, atomically, and return its path."""
    arrays = {
        f"{name}/{key}": tensor.cpu().numpy()
        for name, network in networks.items()
        for key, tensor in network.state_dict().items()
    }
    with published(folder) as local:
        write_archive(local / POLICY_FILE, contents, arrays)
    return Path(folder) / POLICY_FILE


def find_policy(path: Path) -> Path:
    """Return the policy file that is `path`, or lies in it or in a Tune trial's last checkpoint."""
    places = [path, path / POLICY_FILE, *sorted(path.glob(f"checkpoint_*/{POLICY_FILE}"))[-1:]]
    for place in places:
        if place.is_file():
            return place
    raise NodeQError(f"No policy found: {path / POLICY_FILE} does not exist.")


class StoredPolicy:
    """A checked policy file, given by its path or its folder's."""

    def __init__(self, location: Location) -> None:
        self.path = location
        with fetched(location, (POLICY_FILE,)) as local:
            self.contents, self._arrays, self.version = read_archive(find_policy(local))
        if not isinstance(self.contents, dict) or "task" not in self.contents:
            raise NodeQError(f"{location} is not a policy.")

    def weights(self, name: str) -> dict[str, np.ndarray]:
        """Return the arrays that were stored under `name`."""
        prefix, arrays = f"{name}/", self._arrays.items()
        return {key.removeprefix(prefix): each for key, each in arrays if key.startswith(prefix)}

    def load_weights(
        self, name: str, network: nn.Module, weights: Mapping[str, np.ndarray] | None = None
    ) -> None:
        """Give `network` the weights that were stored under `name`, or their upgrade."""
        weights = self.weights(name) if weights is None else weights
        try:
            network.load_state_dict(
                {key: torch.tensor(weights[key]) for key in network.state_dict()}
            )
        except (KeyError, RuntimeError) as error:
            raise NodeQError(
                f"The weights in {self.path} do not fit this network: {error}"
            ) from None
