import warnings

import numpy as np
import pytest

from pslearn.io import FormatError, _tiff, read_mask, read_tiff

tifffile = pytest.importorskip("tifffile")

STACK = np.random.default_rng(0).integers(0, 60_000, (5, 6, 7, 2)).astype(np.uint16)  # ZYXC
LABELS = (STACK[..., 0] % 3 * 400).astype(np.uint16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "picture.tif"


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib", "bigtiff": True}])
def test_values_keep_their_type_and_depth(path, dtype, options):
    stored = (STACK[..., 0] / 7).astype(dtype)
    for array in (stored, stored[0]):
        tifffile.imwrite(path, array, **options)
        found = read_tiff(path)
        assert found.dtype == np.dtype(dtype).newbyteorder("=")
        np.testing.assert_array_equal(found, array)


def test_lzw_is_read(path):
    pytest.importorskip("imagecodecs")
    tifffile.imwrite(path, LABELS, compression="lzw")
    np.testing.assert_array_equal(read_mask(path), LABELS)


@pytest.mark.parametrize(
    ("order", "options"),
    [
        ((0, 3, 1, 2), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        ((0, 3, 1, 2), {"imagej": True, "metadata": {"axes": "TCYX"}}),
        ((3, 0, 1, 2), {"ome": True, "metadata": {"axes": "CZYX"}}),
        ((0, 3, 1, 2), {"photometric": "minisblack", "planarconfig": "separate"}),
        ((0, 1, 2, 3), {"photometric": "minisblack", "planarconfig": "contig"}),
        ((0, 1, 2, 3), {}),
    ],
)
def test_slices_come_first_and_bands_last(path, order, options):
    tifffile.imwrite(path, STACK.transpose(order), **options)
    np.testing.assert_array_equal(read_tiff(path), STACK)


def test_slices_may_be_appended_or_in_files_of_their_own(tmp_path, path):
    files = [tmp_path / f"{z}.tif" for z in range(len(LABELS))]
    for file, piece in zip(files, LABELS, strict=True):
        tifffile.imwrite(path, piece, append=True)
        tifffile.imwrite(file, piece)
    np.testing.assert_array_equal(read_tiff(path), LABELS)
    np.testing.assert_array_equal(read_tiff(files), LABELS)
    tifffile.imwrite(files[3], LABELS[0, :4])
    with pytest.raises(FormatError, match=r"3.tif' holds uint16 of shape \(4, 7\)"):
        read_tiff(files)


def imagej(**about):
    return {"imagej": True, "resolution": (4, 2), "metadata": {"axes": "ZYX", **about}}


def ome(axes):
    sizes = {"PhysicalSizeZ": 2, "PhysicalSizeY": 0.5, "PhysicalSizeX": 250}
    return {"ome": True, "metadata": {"axes": axes, "PhysicalSizeXUnit": "nm", **sizes}}


ROTATED = (6, 16, 0, 0, 8, -12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1)


@pytest.mark.parametrize(
    ("pixels", "options", "spacing"),
    [
        (LABELS, ome("ZYX"), (2, 0.5, 0.25)),
        (LABELS, ome("TYX"), None),
        (LABELS, imagej(spacing=2), (2, 0.5, 0.25)),
        (LABELS, imagej(unit="micron"), (1, 0.5, 0.25)),
        (LABELS, imagej(unit="\\u00B5m", zunit="nm", spacing=300), (0.3, 0.5, 0.25)),
        (LABELS, imagej(unit="mm", yunit="cm", spacing=2), (2000, 5000, 250)),
        (LABELS, imagej(unit="pixel", zunit="nm", spacing=300), None),
        (LABELS, imagej(axes="TYX", unit="um", spacing=2), None),
        (LABELS, {"imagej": True, "metadata": {"axes": "ZYX"}}, None),
        (LABELS, {"resolution": (4, 2)}, None),
        (LABELS[0], {}, None),
        (LABELS[0], {"resolution": (4e4, 2e4), "resolutionunit": "centimeter"}, (0.5, 0.25)),
        (LABELS[0], {"extratags": [(33550, "d", 3, (10, 20, 0), True)]}, (20, 10)),
        (LABELS[0], {"extratags": [(34264, "d", 16, ROTATED, True)]}, (20, 10)),
    ],
)
def test_a_spacing_is_in_one_unit_or_none(path, pixels, options, spacing):
    tifffile.imwrite(path, pixels, **options)
    assert read_tiff(path, return_spacing=True)[1] == pytest.approx(spacing)


def test_the_value_for_no_data_is_masked(path):
    tifffile.imwrite(path, np.int16([[3, -9999]]), extratags=[(42113, "s", 0, "-9999", True)])
    assert read_tiff(path).tolist() == read_mask(path).tolist() == [[3, None]]


def test_unlike_images_in_one_file_need_a_choice(path):
    tifffile.imwrite(path, LABELS)
    tifffile.imwrite(path, LABELS[0, :2], append=True)
    with pytest.raises(FormatError, match="series="):
        read_tiff(path)
    np.testing.assert_array_equal(read_tiff(path, series=1), LABELS[0, :2])


def test_a_film_of_stacks_and_a_file_over_the_limit_are_refused(path, monkeypatch):
    tifffile.imwrite(path, np.stack([LABELS] * 2), imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(FormatError, match="TZYX"):
        read_tiff(path)
    monkeypatch.setattr(_tiff, "MAX_BYTES", 100)
    with pytest.raises(FormatError, match="the limit is"):
        read_tiff(path)


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True, "metadata": {"axes": "ZYX"}}, {"metadata": None}]
)
def test_a_file_that_is_cut_short_never_gives_fewer_slices(path, options):
    tifffile.imwrite(path, LABELS, **options)
    data, refused = path.read_bytes(), 0
    for length in range(0, len(data), 13):
        path.write_bytes(data[:length])
        try:
            with warnings.catch_warnings(action="ignore"):
                np.testing.assert_array_equal(read_tiff(path), LABELS)
        except FormatError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.uint64, np.float32])
def test_a_stack_of_labels_is_a_mask(path, dtype):
    tifffile.imwrite(path, LABELS.astype(dtype))
    mask = read_mask(path, missing_label=0)
    assert mask.dtype == np.int32
    assert mask.tolist() == np.ma.masked_equal(LABELS, 0).tolist()


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint32])
def test_a_stack_of_labels_keeps_its_axes_at_any_depth(path, depth, dtype):
    stack = (LABELS[:depth] // 400).astype(dtype)
    # Unless it is told otherwise, tifffile marks three or four slices as the planes of RGB.
    as_planes = {"photometric": "rgb", "planarconfig": "separate"} if depth in (3, 4) else {}
    tifffile.imwrite(path, stack, **as_planes)
    assert read_mask(path).tolist() == stack.tolist()
    for labels in (stack, stack[0]):
        tifffile.imwrite(path, labels[..., None], photometric="minisblack")
        assert read_mask(path).tolist() == labels.tolist()


def test_nan_is_missing_and_a_fraction_is_no_label(path):
    tifffile.imwrite(path, np.float32([[1, np.nan]]))
    assert read_mask(path).tolist() == [[1, None]]
    tifffile.imwrite(path, np.float32([[1, 0.5]]))
    with pytest.raises(FormatError, match=r"0.5 at \(0, 1\)"):
        read_mask(path)


def test_colours_palettes_and_transparency_are_read_as_in_a_png(path):
    colors = {(255, 0, 0): 1, (0, 0, 255): 0}
    pixels = np.uint8([[[255, 0, 0, 255], [0, 0, 255, 255], [255, 0, 0, 0], [9, 9, 9, 255]]])
    tifffile.imwrite(path, pixels, photometric="rgb", extrasamples=["unassalpha"])
    assert read_mask(path, colors=colors).tolist() == [[1, 0, None, None]]
    with pytest.raises(FormatError, match=r"\(255, 0, 0\).*colors="):
        read_mask(path)
    palette = np.zeros((3, 256), np.uint16)
    palette[0, 7] = palette[2, 8] = 65535
    tifffile.imwrite(path, np.uint8([[7, 8, 9]]), colormap=palette)
    assert read_mask(path).tolist() == [[7, 8, 9]]
    assert read_mask(path, colors=colors).tolist() == [[1, 0, None]]
