import math

import numpy as np
import pytest
import rasterio
from PIL import ExifTags, Image
from rasterio import Affine

from nodeq_envs.planning.mars.env import MarsRover
from nodeq_envs.planning.mars.terrain import load_terrain

MARS_RADIUS = 3_396_190
ROWS, COLUMNS = np.mgrid[:40, :80].astype(np.float32)
METRIC = {"crs": f"+proj=eqc +R={MARS_RADIUS}", "transform": Affine(10, 0, 0, 0, -30, 0)}
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def raster(path, values, band=(), **profile):
    bands = values.reshape(-1, *values.shape[-2:])
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile) as f:
        for name, value in dict(band).items():
            setattr(f, name, [value])
        f.write(bands)
    return str(path)


def slopes(tmp_path, heights, pixel_size=None, **profile):
    return load_terrain(raster(tmp_path / "dem.tif", heights, **profile), None, pixel_size).slopes


def test_oblong_pixels_give_a_planes_true_slope(tmp_path):
    found = slopes(tmp_path, 3 * ROWS + 2 * COLUMNS, **METRIC)
    np.testing.assert_allclose(found, math.degrees(math.atan(math.hypot(0.1, 0.2))), rtol=1e-3)


@pytest.mark.parametrize("radius", [MARS_RADIUS, 6_371_000])
def test_geographic_pixels_narrow_with_latitude_on_the_files_own_body(tmp_path, radius):
    place = {"crs": f"+proj=longlat +R={radius}", "transform": Affine(0.5, 0, 0, 0, -1, 70)}
    widths = radius * math.radians(0.5) * np.cos(np.radians(69.5 - ROWS))
    expected = np.degrees(np.arctan(1000 / widths))
    np.testing.assert_allclose(slopes(tmp_path, 1000 * COLUMNS, **place), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("crs", "band", "metres"),
    [
        ("EPSG:26910", {"units": "ft"}, 0.3048),
        ("EPSG:26910", {"units": "US survey foot"}, 1200 / 3937),
        ("EPSG:26910", {"units": "Kilometers", "scales": 0.002}, 2),
        ("EPSG:26910", {"scales": 0.01, "offsets": MARS_RADIUS}, 0.01),
        ("EPSG:26910", {"units": "feet", "scales": 0.5, "offsets": -100}, 0.1524),
        ("EPSG:26910+6360", {}, 1200 / 3937),
        ("EPSG:26910+5703", {}, 1),
    ],
)
def test_the_vertical_unit_scale_and_offset_are_obeyed(tmp_path, crs, band, metres):
    place = {"crs": crs, "transform": Affine(10, 0, 500_000, 0, -10, 4_000_000)}
    found = slopes(tmp_path, (3 * COLUMNS).astype(np.int16), band=band, **place)
    np.testing.assert_allclose(found, math.degrees(math.atan(0.3 * metres)), rtol=5e-3)


def test_a_photograph_is_turned_as_its_exif_says(tmp_path):
    exif, bright = Image.Exif(), (COLUMNS < 20) & (ROWS < 10)
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(bright * np.uint8(200))).save(tmp_path / "photo.png", exif=exif)
    terrain = load_terrain(raster(tmp_path / "dem.tif", ROWS), str(tmp_path / "photo.png"), 1)
    np.testing.assert_array_equal(terrain.picture > 128, bright)


def test_missing_data_is_an_obstacle_and_makes_no_false_slope(tmp_path):
    heights = np.full((40, 80), -4000, np.int16)
    heights[20, 30] = 0
    found = slopes(tmp_path, heights, nodata=0, **METRIC)
    assert np.argwhere(found).tolist() == [[19, 30], [20, 29], [20, 30], [20, 31], [21, 30]]
    assert np.isinf(found[found > 0]).all()


def test_a_finer_photograph_is_laid_on_the_elevations_pixels(tmp_path):
    elevation = raster(tmp_path / "dem.tif", ROWS, **METRIC)
    photograph = np.full((160, 320), 50, np.uint8)
    photograph[:, 80:160] = 200
    finer = METRIC | {"transform": Affine(2.5, 0, 0, 0, -7.5, 0)}
    terrain = load_terrain(elevation, raster(tmp_path / "photo.tif", photograph, **finer), None)
    assert terrain.origin == "photograph"
    np.testing.assert_array_equal(terrain.picture > 128, (COLUMNS >= 20) & (COLUMNS < 40))


def test_cells_are_blocked_by_slope_and_the_splits_share_no_ground(tmp_path):
    rng = np.random.default_rng(0)
    heights = (rng.random((40, 160)) < 0.003) * np.float32(100)
    heights[:, 116:124] = 0
    elevation = raster(tmp_path / "dem.tif", heights)
    # Brightness rises with the column, so a picture tells where its patch lies.
    image = raster(tmp_path / "photo.tif", np.tile(np.arange(160, dtype=np.uint8), (40, 1)))
    seen = {}
    for split in ("train", "test"):
        env = MarsRover(elevation, image, pixel_size=1, size=4, split=split)
        seen[split] = np.array([env.reset(seed=seed)[0]["map"] for seed in range(50)])
        assert 0.05 <= env.grid.blocked.mean() <= 0.5
    border = env.terrain.picture[0, 120]
    assert seen["train"].max() <= border <= seen["test"].min()


def test_a_quantile_sets_the_share_of_obstacles():
    def share(quantile):
        env = MarsRover(quantile=quantile)
        return np.mean([env.reset(seed=s) and env.grid.blocked.mean() for s in range(100)])

    assert (share(0.7), share(0.85)) == pytest.approx((0.3, 0.15), abs=0.04)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(b"II*\0 not a raster"), "Cannot read"),
        (lambda path: raster(path, ROWS), "no coordinate system"),
        (lambda path: raster(path, np.stack([ROWS] * 3), **METRIC), "3 bands"),
        (lambda path: raster(path, ROWS * 0, nodata=0, **METRIC), "nothing but no-data"),
        (lambda path: raster(path, ROWS, {"units": "K"}, **METRIC), "no known unit of length"),
        (lambda path: raster(path, ROWS, **METRIC | {"crs": "EPSG:2227"}), "State the unit"),
        (lambda path: raster(path, ROWS[:9], **METRIC), "too few"),
        (lambda path: raster(path, ROWS * 0, **METRIC), "Set slope or quantile"),
    ],
)
def test_a_bad_raster_is_named(tmp_path, write, message):
    write(tmp_path / "dem.tif")
    with pytest.raises(ValueError, match=message) as error:
        MarsRover(str(tmp_path / "dem.tif"), size=4)
    assert "dem.tif" in str(error.value)
