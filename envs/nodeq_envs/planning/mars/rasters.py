"""Elevation and photographs from any raster format that rasterio reads."""

import contextlib
import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from scipy import ndimage

try:
    import rasterio
    import rasterio.warp
except ImportError as error:
    raise ValueError("Reading rasters needs: pip install rasterio") from error

Raster = NDArray[np.float32]

MAX_PIXELS = 100_000_000
_LATTICE = 65  # Pixels' sizes vary smoothly, so they are measured at this many places a side.
_SIDEWAYS = (5, 6, 7, 8)  # The EXIF orientations that swap rows and columns.
_BODY = ("a", "b", "rf", "f", "R", "ellps", "datum")
_METRES = {  # A pattern for each unit's spellings, and its length.
    r"m|met(er|re)s?": 1.0,
    r"(international)?(ft|foot|feet)|(foot|feet)international": 0.3048,
    r"us(survey)?(ft|foot|feet)|(ft|foot|feet)us|survey(foot|feet)": 1200 / 3937,
    r"km|kilomet(er|re)s?": 1000.0,
    r"dm|decimet(er|re)s?": 0.1,
    r"cm|centimet(er|re)s?": 0.01,
    r"mm|millimet(er|re)s?": 0.001,
}


def read_elevation(path: Path, pixel_size: float | None) -> tuple[NDArray[np.floating], Raster]:
    """Return [H, W] metres, NaN where there is no data, and the [2, H, W] size of each pixel.

    Sizes are metres on the ground, down a column and then along a row.
    """
    with _opened(path) as dataset:
        if dataset.count != 1:
            raise ValueError(f"{path} has {dataset.count} bands, but elevation needs exactly one.")
        # Single precision would round away a slope on an offset as large as a planet's radius.
        heights = _values(dataset, path, np.float64) * dataset.scales[0] + dataset.offsets[0]
        heights *= _vertical_unit(dataset, path)
        if pixel_size is not None:
            return heights, np.broadcast_to(np.float32(pixel_size), (2, *heights.shape))
        if not dataset.crs or not (dataset.crs.is_geographic or dataset.crs.is_projected):
            raise ValueError(f"{path} has no coordinate system. Give pixel_size, in metres.")
        return heights, _ground_sizes(dataset)


def read_photograph(path: Path, elevation: Path) -> Raster:
    """Return the brightness at each pixel of the raster `elevation`; NaN where there is no data."""
    with _opened(elevation) as grid:
        shape, crs, transform = grid.shape, grid.crs, grid.transform
        if _orientation(grid, elevation) in _SIDEWAYS:
            shape = shape[::-1]
    with _opened(path) as dataset:
        brightness = _values(dataset, path, np.float32)
        if not (crs and dataset.crs):
            if brightness.shape != shape:
                raise ValueError(
                    f"{path} has {brightness.shape} pixels and {elevation} has {shape}. Without a "
                    "coordinate system in both, they must be equal."
                )
            return brightness
        aligned = np.full(shape, np.nan, np.float32)
        source = {"src_transform": dataset.transform, "src_crs": dataset.crs, "src_nodata": np.nan}
        target = {"dst_transform": transform, "dst_crs": crs, "dst_nodata": np.nan}
        average = rasterio.warp.Resampling.average
        rasterio.warp.reproject(brightness, aligned, **source, **target, resampling=average)
    if np.isnan(aligned).all():
        raise ValueError(f"{path} covers none of the ground of {elevation}.")
    return aligned


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise ValueError(f"The raster {path} does not exist.")
    if not path.stat().st_size:
        raise ValueError(f"The raster {path} is empty.")
    try:
        with (
            warnings.catch_warnings(
                category=rasterio.errors.NotGeoreferencedWarning, action="ignore"
            ),
            rasterio.open(path) as dataset,
        ):
            if dataset.width * dataset.height > MAX_PIXELS:
                raise ValueError(f"{path} passes the limit of {MAX_PIXELS:,} pixels. Crop it.")
            yield dataset
    except (rasterio.errors.RasterioError, rasterio._err.CPLE_BaseError) as error:  # noqa: SLF001
        raise ValueError(
            f"Cannot read the raster {path}: {error.__cause__ or error} "
            "(A raw .img file needs its .lbl or .hdr file.)"
        ) from None


def _values(dataset: Any, path: Path, dtype: type[np.floating]) -> NDArray[Any]:
    """Return the [H, W] mean of the bands other than alpha, with NaN for no data."""
    alpha = rasterio.enums.ColorInterp.alpha
    bands = [band for band, kind in enumerate(dataset.colorinterp, start=1) if kind != alpha]
    values = dataset.read(bands, masked=True).astype(dtype).filled(np.nan).mean(axis=0)
    values[np.isinf(values)] = np.nan
    if np.isnan(values).all():
        raise ValueError(f"The raster {path} holds nothing but no-data values.")
    if (orientation := _orientation(dataset, path)) == 1:
        return values
    picture = Image.fromarray(values.astype(np.float32))
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return np.array(ImageOps.exif_transpose(picture), dtype)


def _orientation(dataset: Any, path: Path) -> int:
    """Return a picture's EXIF orientation. A raster that is placed on the ground has no other."""
    if dataset.crs or not dataset.transform.is_identity:
        return 1
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as picture,
        ):
            return picture.getexif().get(ExifTags.Base.Orientation, 1)
    except OSError:  # Most raster formats are not pictures.
        return 1


def _vertical_unit(dataset: Any, path: Path) -> float:
    """Return the metres of height in a unit of the band: negative if it measures depth."""
    advice = f"State the unit of its heights, as in: rio edit-info --bidx 1 --units ft {path}"
    tags = {key.lower(): value for key, value in (dataset.tags() | dataset.tags(1)).items()}
    name = dataset.units[0] or tags.get("units") or tags.get("unit") or ""
    spelling = re.sub(r"[^a-z]", "", name.lower())
    band = next((size for each, size in _METRES.items() if re.fullmatch(each, spelling)), None)
    if axis := dataset.crs and _vertical_axis(dataset.crs.to_dict(projjson=True)):
        unit = axis["unit"]
        size = 1.0 if unit == "metre" else unit["conversion_factor"]
        if band and not math.isclose(band, size, rel_tol=1e-4):
            raise ValueError(f"{path} has heights in {name}, but its coordinate system disagrees.")
        return -size if axis["direction"] == "down" else size
    if band:
        return band
    if spelling not in ("", "unknown", "unspecified", "none"):
        raise ValueError(f"{path} is in {name!r}, which is no known unit of length. {advice}")
    if dataset.crs and dataset.crs.is_projected and dataset.crs.linear_units_factor[1] != 1:
        raise ValueError(
            f"{path} measures the ground in {dataset.crs.linear_units}, so its heights may be in "
            f"that or in metres. {advice}"
        )
    return 1.0


def _vertical_axis(crs: dict[str, Any]) -> dict[str, Any] | None:
    """Return the axis of heights or depths, if a coordinate system in PROJJSON has one."""
    crs = crs.get("source_crs", crs)
    if "components" in crs:
        return next(filter(None, map(_vertical_axis, crs["components"])), None)
    axes = crs.get("coordinate_system", {}).get("axis", [])
    return next((axis for axis in axes if axis["direction"] in ("up", "down")), None)


def _ground_sizes(dataset: Any) -> Raster:
    """Measure pixels on the sphere of the file's own body, whatever their projection."""
    spheroid = re.search(r'(?:SPHEROID|ELLIPSOID)\["[^"]*",([^,]+)', dataset.crs.to_wkt())
    assert spheroid is not None
    body = {key: value for key, value in dataset.crs.to_dict().items() if key in _BODY}
    geographic = rasterio.crs.CRS.from_dict(proj="longlat", **body)
    rows, columns = np.meshgrid(
        *(np.linspace(0.5, side - 0.5, _LATTICE) for side in dataset.shape), indexing="ij"
    )

    def on_sphere(down: float, right: float) -> NDArray[np.float64]:
        places = dataset.xy((rows + down).ravel(), (columns + right).ravel(), offset="ul")
        east, north = np.radians(rasterio.warp.transform(dataset.crs, geographic, *places))
        unit = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        return float(spheroid[1]) * np.reshape(unit, (3, _LATTICE, _LATTICE))

    # Half a pixel's length, so as never to step beyond a pole.
    halves = [on_sphere(*step) - on_sphere(*-step) for step in np.eye(2) / 4]
    sizes = 2 * np.linalg.norm(halves, axis=1).astype(np.float32)
    return ndimage.zoom(sizes, (1, *np.divide(dataset.shape, _LATTICE)), order=1, mode="nearest")
