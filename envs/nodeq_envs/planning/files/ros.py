"""ROS occupancy maps: a YAML file that says how to read an image, and where it lies."""

from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
import yaml

from nodeq_envs.planning.files.images import UNKNOWN_GREY, read_pixels
from nodeq_envs.planning.files.maps import Frame, Map, MapError, read_text

_Share = Annotated[float, pydantic.Field(ge=0, le=1)]
_Mode = Annotated[
    Literal["trinary", "scale", "raw"], pydantic.BeforeValidator(lambda mode: str(mode).lower())
]


class _Description(pydantic.BaseModel, allow_inf_nan=False):
    image: str
    resolution: pydantic.PositiveFloat
    origin: tuple[float, float, float]
    negate: bool
    occupied_thresh: _Share
    free_thresh: _Share
    mode: _Mode = "trinary"


def is_description(path: Path) -> bool:
    """Return whether the file's name is that of a YAML file."""
    return path.suffix.lower() in (".yaml", ".yml")


def description_of(image: Path) -> Path | None:
    """Return the YAML file beside `image` that describes it. One of the same name comes first."""
    found = []
    for path in sorted(filter(is_description, image.parent.glob("*"))):
        try:
            named = _image_path(path, str(_fields(path).get("image")))
        except MapError:
            if path.stem == image.stem:
                raise
            continue  # Some other program's file.
        if named.resolve() == image.resolve():
            found.append(path)
    found = [path for path in found if path.stem == image.stem] or found
    if len(found) > 1:
        raise MapError(f"Both {found[0]} and {found[1]} describe {image}. Name one of them.")
    return found[0] if found else None


def read(path: Path) -> Map:
    """Read a map. Unknown and partly occupied cells are blocked, as occupied ones are."""
    stated = _description(path)
    colours, opacity = read_pixels(_image_path(path, stated.image))
    shade = colours.mean(axis=2, dtype=np.float64)
    if stated.mode == "raw":
        occupancy = np.rint(shade) / 100
    else:
        occupancy = (shade if stated.negate else 255 - shade) / 255
    free = ((occupancy < stated.free_thresh) | (occupancy == 0)) & (opacity == 1)
    notes = []
    if stated.mode == "trinary" and (count := np.sum(free & (shade == UNKNOWN_GREY))):
        notes.append(
            f"{path}: by its free_thresh, {count:,} cells in the grey of unknown space are free, "
            "as they are to ROS. To keep out of them, set free_thresh: 0.196."
        )
    frame = Frame(stated.resolution, *stated.origin)
    return Map(path, np.where(free, 1.0, np.inf), frame, tuple(notes))


def _fields(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        fields = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        raise MapError(f"Cannot read {path} as YAML: {' '.join(str(error).split())}") from None
    if not isinstance(fields, dict):
        raise MapError(f"{path} is no ROS map: it needs lines such as 'image: map.pgm'.")
    return {str(key).lower(): value for key, value in fields.items()}


def _description(path: Path) -> _Description:
    try:
        stated = _Description.model_validate(_fields(path))
    except pydantic.ValidationError as error:
        faults = (f"{each['loc'][0]}: {each['msg'].lower()}" for each in error.errors())
        raise MapError(f"{path} is no valid ROS map. {'; '.join(faults)}.") from None
    if stated.free_thresh > stated.occupied_thresh:
        raise MapError(f"{path}: free_thresh is above occupied_thresh.")
    if stated.mode == "raw" and stated.negate:
        raise MapError(f"{path}: ROS 1 and ROS 2 disagree on negate in raw mode. Set negate: 0.")
    return stated


def _image_path(description: Path, name: str) -> Path:
    """A map copied off a robot may still name the folder in which it was saved there."""
    stated = description.parent / name
    beside = description.parent / PureWindowsPath(name).name
    return beside if beside.is_file() and not stated.is_file() else stated
