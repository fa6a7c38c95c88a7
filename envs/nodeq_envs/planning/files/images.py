"""Maps that are pictures."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from nodeq_envs.planning.files.maps import Map, MapError, check_size

#: The shade, of 255, in which ROS paints unknown cells.
UNKNOWN_GREY = 205
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def is_image(path: Path) -> bool:
    """Return whether the file's name is that of a picture."""
    return path.suffix.lower() in Image.registered_extensions()


def read(path: Path) -> Map:
    """Read a picture in which dark pixels are walls, and light or transparent ones are free."""
    colours, opacity = read_pixels(path)
    on_paper = 255 + (colours @ _LUMA - 255) * opacity
    return Map(path, np.where(np.rint(on_paper) > UNKNOWN_GREY, 1.0, np.inf))


def as_channels(colours: NDArray[np.float32], channels: int) -> NDArray[np.uint8]:
    """[H, W, 3] colours -> a [channels, H, W] observation: grey, or red, green and blue."""
    if channels not in (1, 3):
        raise MapError(f"An image has 1 or 3 channels, but the task's maps have {channels}.")
    layers = np.moveaxis(colours, 2, 0) if channels == 3 else (colours @ _LUMA)[None]
    return np.rint(layers).astype(np.uint8)


def read_pixels(path: Path) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return [H, W, 3] colours up to 255 and [H, W] opacity up to 1, turned as EXIF says."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as stored,
        ):
            check_size(path, *stored.size)
            image = ImageOps.exif_transpose(stored)
            pixels = np.array(image.convert("RGBA"), np.float32)
            if image.mode.startswith("I"):  # Pillow clips these instead of scaling them.
                pixels[..., :3] = np.asarray(image)[..., None] / 257
    except MapError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise MapError(f"Cannot read the image {path}: {error}") from None
    return pixels[..., :3], pixels[..., 3] / np.float32(255)
