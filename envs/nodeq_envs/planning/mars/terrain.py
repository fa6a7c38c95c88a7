"""A piece of ground: its true slopes, and the picture that the rover sees."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Raster = NDArray[np.float32]

_SYNTHETIC_SHAPE, _SYNTHETIC_PIXEL_METRES, _CRATERS = (768, 1536), 3.2, 900
# (south, east, up) towards a sun in the north-west, 30 degrees above the horizon.
_SUN = np.array([-np.sqrt(3 / 8), -np.sqrt(3 / 8), 0.5], np.float32)


class Terrain(NamedTuple):
    """[H, W] slopes in degrees, infinite where there is no data; a [H, W] picture; their origin."""

    slopes: Raster
    picture: NDArray[np.uint8]
    origin: str


def load_terrain(elevation: str | None, image: str | None, pixel_size: float | None) -> Terrain:
    """Read the rasters, or generate ground if there are none. Copies of a task share the result."""
    if elevation is None and image is not None:
        raise ValueError("An image needs its elevation, which says where the obstacles are.")
    paths = [None if name is None else Path(name).absolute() for name in (elevation, image)]
    versions = tuple(path.stat().st_mtime_ns for path in paths if path and path.exists())
    return _load(paths[0], paths[1], pixel_size, versions)


@functools.lru_cache(maxsize=2)
def _load(
    elevation: Path | None, image: Path | None, pixel_size: float | None, _versions: tuple[int, ...]
) -> Terrain:
    if elevation is None:
        heights, sizes = _synthetic_heights(), np.full((2, 1, 1), _SYNTHETIC_PIXEL_METRES)
    else:
        from nodeq_envs.planning.mars import rasters  # rasterio is an optional extra.

        heights, sizes = rasters.read_elevation(elevation, pixel_size)
    if min(heights.shape) < 2:
        raise ValueError(f"The raster {elevation} is too small to have slopes.")
    gradient = (np.gradient(heights) / sizes).astype(np.float32)
    steepness = np.hypot(*gradient)
    if elevation is None or image is None:
        brightness = (_SUN[2] - np.tensordot(_SUN[:2], gradient, 1)) / np.hypot(1, steepness)
        origin = "shading of real elevation" if elevation else "synthetic"
    else:
        brightness, origin = rasters.read_photograph(image, elevation), "photograph"
    known = np.isfinite(heights + steepness + brightness)
    if not known.any():
        raise ValueError(f"The raster {elevation} has data at too few pixels to have slopes.")
    slopes = np.where(known, np.degrees(np.arctan(steepness)), np.float32(np.inf))
    return Terrain(slopes, _exposed(brightness, known), origin)


def _exposed(brightness: Raster, known: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Spread brightness over 1 to 255 along a smooth curve, leaving 0 for no data."""
    low, middle, high = np.percentile(brightness[known], (5, 50, 95))
    curve = np.tanh((brightness - middle) / ((high - low) or 1))
    return np.where(known, np.rint(128 + 127 * curve), 0).astype(np.uint8)


def _synthetic_heights() -> Raster:
    """Return the same rolling, cratered plain every time, in metres."""
    rng, (height, width) = np.random.default_rng(0), _SYNTHETIC_SHAPE
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    spectrum = np.fft.rfft2(rng.standard_normal(_SYNTHETIC_SHAPE)) / (frequency + 0.01) ** 2.5
    hills = np.fft.irfft2(spectrum, _SYNTHETIC_SHAPE)
    heights = hills * (0.035 * _SYNTHETIC_PIXEL_METRES / np.gradient(hills, axis=0).std())
    for _ in range(_CRATERS):
        radius, depth = 3 * 5 ** rng.random() ** 2, rng.uniform(0.04, 0.25)
        offsets = np.arange(-2 * int(radius), 2 * int(radius) + 1)
        distance = np.hypot(offsets[:, None], offsets) / radius
        profile = 0.25 * np.exp(-8 * (distance - 1) ** 2) - np.exp(-2 * distance**2)
        rows, columns = ((offsets + rng.integers(side)) % side for side in _SYNTHETIC_SHAPE)
        heights[np.ix_(rows, columns)] += depth * radius * _SYNTHETIC_PIXEL_METRES * profile
    return heights.astype(np.float32)
