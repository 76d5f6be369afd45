import gzip
import io

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from PIL import Image

from pslearn.io import FormatError, FormatWarning, _mask, read_arff, read_mask
from pslearn.io._formats import arff as _arff

pytestmark = pytest.mark.filterwarnings("error::pslearn.io.FormatWarning")

HEAD = """% a comment
@RELATION test
@attribute 'the size' NUMERIC
@attribute colour {red, 'sky blue', "it's"}
@attribute a {0,1}
@attribute b {1,0}  % the first value is the one that sparse rows leave out
@data
"""
X = [[1.5, 0, 1, 0], [nan, 1, 0, 0], [0, 0, 0, 1]]
Y = [[1, nan], [0, 1], [nan, 0]]
DENSE = "1.5,'sky blue',1,?\n?, red, 0, 1 % note\n\n0\t'it\\'s'\t?\t0\n"
SPARSE = "{0 1.5, 1 'sky blue', 2 1, 3 ?}\n{0 ?}\n{1 \"it's\",2 ?,3 0}\n"
XML = """<labels xmlns="http://mulan.sourceforge.net/labels">
<label name="b"/><label name="a"/></labels>"""


@pytest.mark.parametrize("rows", [DENSE, SPARSE])
@pytest.mark.parametrize("labels", [2, ["b", "a"], XML, None])
def test_arff_keeps_question_marks_as_missing(rows, labels):
    head = HEAD.replace("test", "'test: -C -2'") if labels is None else HEAD
    file = io.BytesIO(gzip.compress((head + rows).encode()))
    features, y = read_arff(file, labels=io.StringIO(XML) if labels == XML else labels)
    assert_array_equal(features.toarray() if rows == SPARSE else features, X)
    assert_array_equal(y, Y)


def test_one_class_attribute_gives_its_names():
    text = "@relation r\n@attribute id string\n@attribute x real\n@attribute c {p,'?'}\n@data\n"
    with pytest.warns(FormatWarning, match="left out.*id"):
        features, y = read_arff(io.StringIO(text + "a,1,p\nb,2,?\nc,3,'?'\n"))
    assert (features.tolist(), y) == ([[1], [2], [3]], ["p", None, "?"])


def test_meka_can_put_the_labels_first():
    text = "@relation 'r: -C 2'\n@attribute a {0,1}\n@attribute b {0,1}\n@attribute x real\n@data\n"
    assert [part.tolist() for part in read_arff(io.StringIO(text + "0,1,7"))] == [[[7]], [[0, 1]]]


@pytest.mark.parametrize(
    "row",
    [
        "1,red,0",
        "1,,red,0,1",
        "x,red,0,1",
        "1,pink,0,1",
        "{4 1}",
        "{0 1,0 2}",
        "{0 1",
        "1,'red,0,1",
    ],
)
def test_a_bad_arff_row_is_an_error_with_its_line(row):
    with pytest.raises(FormatError, match="line 8"):
        read_arff(io.StringIO(HEAD + row), labels=2)


@pytest.mark.parametrize("labels", [3, 9, 0, ["c"]])
def test_labels_that_do_not_fit_are_refused(labels):
    with pytest.raises(FormatError, match="labels="):
        read_arff(io.StringIO(HEAD + DENSE), labels=labels)


def test_a_small_file_cannot_ask_for_a_huge_table(monkeypatch):
    monkeypatch.setattr(_arff, "MAX_DENSE_CELLS", 8)
    with pytest.raises(FormatError, match="limit of 8 cells"):
        read_arff(io.StringIO(HEAD + SPARSE), labels=2)


VALUES = np.array([[0, 1, 255], [2, 2, 0]], np.uint8)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "I;16"])
def test_a_mask_gives_its_values_or_palette_indices(tmp_path, mode):
    image = Image.fromarray(VALUES.astype(np.uint16) if mode == "I;16" else VALUES)
    if mode == "P":
        image.putpalette(np.random.default_rng(0).bytes(768))
    (image.convert("RGB") if mode == "RGB" else image).save(tmp_path / "mask.png")
    assert read_mask(tmp_path / "mask.png").tolist() == VALUES.tolist()
    (tmp_path / "mask.gz").write_bytes(gzip.compress((tmp_path / "mask.png").read_bytes()))
    assert read_mask(tmp_path / "mask.gz", missing_label=255).tolist() == [[0, 1, None], [2, 2, 0]]


def test_scribbles_in_colour_need_their_labels_and_transparency_is_missing(tmp_path):
    pixels = [[[255, 0, 0, 255], [0, 0, 255, 255], [255, 0, 0, 0], [9, 9, 9, 255]]]
    Image.fromarray(np.array(pixels, np.uint8)).save(tmp_path / "mask.png")
    mask = read_mask(tmp_path / "mask.png", colors={(255, 0, 0): 1, (0, 0, 255): 0})
    assert mask.tolist() == [[1, 0, None, None]]
    with pytest.raises(FormatError, match=r"\(255, 0, 0\).*colors="):
        read_mask(tmp_path / "mask.png")


def test_a_damaged_mask_is_refused_or_unchanged(tmp_path):
    path = tmp_path / "mask.png"
    Image.fromarray(VALUES).save(path)
    data, refused = path.read_bytes(), 0
    for i in range(len(data)):
        for bad in (data[:i], data[:i] + bytes([data[i] ^ 4]) + data[i + 1 :]):
            path.write_bytes(bad)
            try:
                assert read_mask(path).tolist() == VALUES.tolist()
            except FormatError:
                refused += 1
    assert refused > len(data)


def test_a_mask_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(_mask, "MAX_PIXELS", 5)
    Image.fromarray(VALUES).save(tmp_path / "mask.png")
    with pytest.raises(FormatError, match="3 x 2 is over the limit of 5"):
        read_mask(tmp_path / "mask.png")
