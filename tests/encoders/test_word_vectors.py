import gzip
import subprocess
import sys

import numpy as np
import pytest
from tiny_models import write_bert

from pslearn.encoders import WordVectors

GLOVE = "the 1 0\nParis 0.5 -2e-1\n. . . 3 3\n\u00a0 4 4\n7 5 5\nthe 9 9\n"
WORDS = ["The", "Paris", "paris", ". . .", "\u00a0", "7"]
VECTORS = [[1, 0], [0.5, -0.2], [0, 0], [3, 3], [4, 4], [5, 5]]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("glove.txt", GLOVE.encode()),
        ("fasttext.vec", ("6 2\n" + GLOVE.replace("\n", " \n")).encode()),
        ("windows.txt", ("6 2\n" + GLOVE).replace("\n", "\r\n").encode("utf-8-sig")),
        ("old-mac.txt", GLOVE.replace("\n", "\r").encode()),
        ("tabs.tsv", GLOVE.replace("the ", "the\t").replace("\n", "\n\n").strip().encode()),
        ("packed.vec.gz", gzip.compress(GLOVE.encode())),
    ],
)
def test_text_files_read_alike(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    vectors, empty = WordVectors(tmp_path / name)([WORDS, []])
    np.testing.assert_allclose(vectors, VECTORS, rtol=1e-6)
    assert empty.shape == (0, 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"a 1 2\nb 1\n", "line 2 has 1 values after its word, not 2"),
        (b"a 1 2\nb 1 2 3\n", "line 2 has 3 values"),
        (b"a 1 2\nb 1 0,5\n", "in line 2, '0,5' is not a number"),
        (b"a 1 2\n\nb 1 nan\n", "line 3 has a value that is NaN"),
        (b"a,1,2\n", "line 1 gives no numbers"),
        (b"3 2\na 1 2\n", "promises 3 words, but 1 follow"),
        ("é 1 2\n".encode("latin-1"), "line 1 is not UTF-8"),
        ("a 1 2\n".encode("utf-16"), "UTF-8"),
        (b"1 2\na " + np.array([0.3, 0.7], "<f4").tobytes(), "binary"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, data, message):
    (tmp_path / "vectors.txt").write_bytes(data)
    with pytest.raises(ValueError, match=f"vectors.txt.*{message}"):
        WordVectors(tmp_path / "vectors.txt")([["a"]])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_model_gives_its_input_embeddings(tmp_path, dtype):
    pytest.importorskip("ml_dtypes")
    folder = write_bert(tmp_path, dtype=dtype)
    from safetensors.torch import load_file
    from tokenizers import Tokenizer

    table = load_file(folder / "model.safetensors")["embeddings.word_embeddings.weight"].float()
    row = Tokenizer.from_file(str(folder / "tokenizer.json")).token_to_id
    cat, s = table[row("cat")].numpy(), table[row("##s")].numpy()
    (vectors,) = WordVectors(folder)([["cat", "", "cats"]])
    np.testing.assert_allclose(vectors, [cat, 0 * cat, 0.75 * cat + 0.25 * s], atol=1e-6)


def test_vectors_need_no_pytorch(bert):
    pytest.importorskip("ml_dtypes")
    program = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = None\n"
        "from pslearn.encoders import WordVectors\n"
        "assert WordVectors(sys.argv[1])([['cat']])[0].shape == (1, 16)"
    )
    subprocess.run([sys.executable, "-c", program, bert], check=True)


@pytest.fixture
def folder(tmp_path):
    """A model that the extra `vectors` can write and read, without PyTorch or Transformers."""
    pytest.importorskip("tokenizers")
    save_file = pytest.importorskip("safetensors.numpy").save_file
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "cat": 1, "##s": 2}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    table = {"embeddings.word_embeddings.weight": np.eye(3, dtype=np.float32)}
    save_file(table, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text("{}")
    return tmp_path


def test_the_extra_is_enough_to_look_words_up(folder):
    (vectors,) = WordVectors(folder)([["cat", "cats"]])
    np.testing.assert_array_equal(vectors, [[0, 1, 0], [0, 0.75, 0.25]])


def test_a_tokenizers_release_without_offsets_is_named(folder, monkeypatch):
    monkeypatch.setattr("tokenizers.__version__", "1.0.1")
    with pytest.raises(ImportError, match='pip install "tokenizers<1"'):
        WordVectors(folder)([["a"]])
