"""Users' own maps: Moving AI's formats (Sturtevant, 2012), ROS occupancy maps and images."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nodeq_envs.planning.files import images, movingai, ros
from nodeq_envs.planning.files.maps import Frame, Map, MapError

__all__ = ["Map", "MapError", "load_map", "load_photograph", "read_map"]


def load_map(
    path: Path, terrain: Mapping[str, float] | None = None, resolution: float | None = None
) -> Map:
    """Read a map in any of the formats.

    Args:
        path: A Moving AI `.map`, a ROS map's YAML file, or an image. An image that a YAML file
            beside it describes is that ROS map.
        terrain: The cost of the ground that each character of a `.map` stands for.
        resolution: Metres to a cell, for a map that states none. The origin is its bottom left.
    """
    is_image = images.is_image(path)
    description = ros.description_of(path) if is_image else path
    if description and ros.is_description(description):
        found = ros.read(description)
    elif is_image:
        found = images.read(path)
    else:
        found = movingai.read(path, terrain or {})
    if terrain and (is_image or found.frame):
        raise MapError(f"Only a .map has kinds of terrain, and {path} is none.")
    if found.blocked.all():
        raise MapError(f"{path} has no free cell. Those are dots in a .map, and white in an image.")
    if resolution is None:
        return found
    if found.frame:
        raise MapError(f"{description} states the map's resolution, so give no other.")
    return dataclasses.replace(found, frame=Frame(_checked(resolution)))


def load_photograph(path: Path, channels: int, scale: int, resolution: float | None = None) -> Map:
    """Read the whole cells, of `scale` pixels a side, from the top left of an overhead picture.

    `resolution` is metres to a pixel, with the origin at the picture's bottom left.
    """
    colours, _ = images.read_pixels(path)
    rows, columns = (side // scale for side in colours.shape[:2])
    if not rows * columns:
        raise MapError(f"{path} is smaller than one cell of {scale} x {scale} pixels.")
    picture = images.as_channels(colours[: rows * scale, : columns * scale], channels)
    found = Map(path, np.ones((rows, columns)), picture=picture)
    if resolution is None:
        return found
    frame = Frame(_checked(resolution) * scale, y=len(colours) % scale * resolution)
    return dataclasses.replace(found, frame=frame)


def _checked(resolution: float) -> float:
    if not 0 < resolution < np.inf:
        raise MapError(f"The resolution must be above 0 metres, not {resolution}.")
    return resolution


def read_map(path: Path) -> NDArray[np.bool_]:
    """Return the [H, W] blocked cells of a map that has only walls and plain ground."""
    return load_map(path).blocked
