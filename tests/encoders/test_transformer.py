import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import WINDOW, WORDS, write_model

from pslearn.encoders import Transformer, WordVectors, _model_folder, _vector_cache
from pslearn.encoders._windows import windows


def plainly(folder, words):
    """Each word's vector, from one pass of the whole model over one short sentence."""
    import torch
    from tokenizers import Tokenizer
    from transformers import AutoModel

    pieces = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(words, is_pretokenized=True)
    with torch.no_grad():
        output = AutoModel.from_pretrained(folder)(
            torch.tensor([pieces.ids]), output_hidden_states=True
        )
    states = (output.hidden_states[2] + output.hidden_states[3])[0].numpy()
    own = [states[[w == k for w in pieces.word_ids]] for k in range(len(words))]
    vectors = np.array([v[0] + v.mean(axis=0) for v in own])
    return vectors / np.sqrt(np.square(vectors).mean(axis=1, keepdims=True))


def test_words_get_their_own_pieces_whatever_the_batch(bert):
    sentences = [["the", "cats", "sat"], ["Ada"], ["it's", "far", "in Paris", "."]]
    for words, vectors in zip(sentences, Transformer(bert)(sentences), strict=True):
        np.testing.assert_allclose(vectors, plainly(bert, words), atol=3e-3)


def test_bfloat16_is_used_where_there_is_some_and_is_cached_apart(bert, encoded, hardware):
    sentences = [["the", "cats", "sat"], ["Ada"]]
    exact = np.vstack(Transformer(bert)(sentences))
    hardware(bfloat16=True)
    rounded = np.vstack(Transformer(bert)(sentences))
    assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)
    np.testing.assert_array_equal(
        np.vstack(Transformer(bert, precision="float32")(sentences)), exact
    )
    assert encoded == sentences * 2


SIZES = {"vocab_size": 128, "hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("longformer", {"attention_window": [4, 4, 8, 8], "intermediate_size": 16}),
        ("opt", {"word_embed_proj_dim": 8, "ffn_dim": 16}),
        ("t5", {"d_ff": 16}),
        ("t5", {"d_ff": 16, "loader": "AutoModelForTextEncoding"}),
    ],
)
@pytest.mark.parametrize("bfloat16", [False, True])
def test_other_architectures_are_cut_short_too(bert, tmp_path, hardware, kind, settings, bfloat16):
    hardware(bfloat16)
    shutil.copy(bert / "tokenizer.json", write_model(tmp_path, kind, **SIZES, **settings))
    sentences = [WORDS[:9], ["a", "cat"]]
    long, short = Transformer(tmp_path)(sentences)
    assert (long.shape, short.shape) == ((9, 16), (2, 16))
    alone = Transformer(tmp_path, cache_size=0)(sentences[1:])[0]
    np.testing.assert_allclose(short, alone, atol=0.05 if bfloat16 else 3e-3)


def test_words_without_pieces_get_zeros_and_move_no_other(bert):
    plain, odd, nothing, empty = Transformer(bert)(
        [["the", "cat"], ["", "the", "\u200b", " ", "cat"], [""], []]
    )
    np.testing.assert_allclose(odd[[1, 4]], plain, atol=3e-3)
    assert not odd[[0, 2, 3]].any() and not nothing.any()
    assert (nothing.shape, empty.shape) == ((1, 16), (0, 16))
    assert np.isfinite(Transformer(bert)([["\ud800", "[SEP]", "x" * 90]])[0]).all()


@given(st.integers(0, 200), st.integers(1, 40))
def test_windows_give_each_piece_once_with_context(n, size):
    plan = windows(n, size)
    assert [i for w in plan for i in range(w.first, w.last)] == list(range(n))
    for w in plan:
        assert w.stop - w.start == min(n, size) and 0 <= w.start <= w.first < w.last <= w.stop <= n
        assert w.start == 0 or w.first - w.start >= size // 8
        assert w.stop == n or w.stop - w.last >= size // 8


def test_a_long_text_is_covered_to_its_end(bert):
    words = np.random.default_rng(0).choice(WORDS, 100).tolist()
    (vectors,) = Transformer(bert)([words])
    assert vectors.shape == (100, 16)
    for w in windows(100, WINDOW)[::3]:
        alone = plainly(bert, words[w.start : w.stop])[w.first - w.start : w.last - w.start]
        np.testing.assert_allclose(vectors[w.first : w.last], alone, atol=3e-3)
    np.testing.assert_allclose(vectors[-1], plainly(bert, words[-WINDOW:])[-1], atol=3e-3)


def test_a_sentence_is_encoded_once_by_all_equal_encoders(bert, encoded):
    first = Transformer(bert)([["a", "cat"], ["a", "dog"], ["a", "cat"]])
    again = Transformer(bert)([["a", "dog"], ["a cat"]])
    assert encoded == [["a", "cat"], ["a", "dog"], ["a cat"]]
    np.testing.assert_array_equal(first[1], again[0])
    assert not np.array_equal(Transformer(bert, layers=1)([["a", "dog"]])[0], first[1])


def test_a_cache_on_disk_outlives_the_memory_and_keeps_its_bound(bert, encoded, tmp_path):
    sentences = [[a, b, *WORDS[:10]] for a in WORDS for b in WORDS]
    encoder = Transformer(bert, cache=tmp_path / "new", cache_size=40_000)
    vectors = encoder(sentences)
    _vector_cache._in_memory.cache_clear()
    encoded.clear()
    np.testing.assert_array_equal(encoder(sentences[-20:]), vectors[-20:])
    assert not encoded
    encoder(sentences[:1])
    assert encoded == sentences[:1]
    assert (tmp_path / "new" / _vector_cache.FILE_NAME).stat().st_size < 50_000


def test_a_damaged_cache_is_named(bert, tmp_path):
    (tmp_path / _vector_cache.FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(OSError, match="you can delete it"):
        Transformer(bert, cache=tmp_path)([["a"]])


def test_progress_is_shown_when_asked(bert, encoded, capsys):
    Transformer(bert, progress=False)([["a"]])
    assert "Encoding" not in capsys.readouterr().err
    Transformer(bert, progress=True)([["a", "cat"]])
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "sentences", "message"),
    [
        ({}, ["a cat"], "Sentence 0 is 'a cat', not a list of words"),
        ({}, [["a"], ["a", 3]], "sentence 1, position 1"),
        ({"layers": 5}, [["a"]], "has only 4 layers"),
        ({"layers": 0}, [["a"]], "layers must be"),
        ({"precision": "int8"}, [["a"]], "precision must be"),
        ({"cache_size": -1}, [["a"]], "cache_size must be"),
        ({"device": "abacus", "cache_size": 0}, [["a"]], "device='abacus'"),
    ],
)
def test_bad_arguments_are_named(bert, options, sentences, message):
    with pytest.raises(ValueError, match=message):
        Transformer(bert, **options)(sentences)


def test_neither_pickled_weights_nor_a_models_own_code_are_loaded(bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ValueError, match="never run"):
        Transformer(folder)([["a"]])
    assert not (tmp_path / "ran").exists()
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(ValueError, match=r"no model\.safetensors"):
        Transformer(folder)([["a"]])


@pytest.mark.parametrize("kind", [Transformer, WordVectors])
def test_a_wrong_name_is_told_from_being_offline(kind, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("transformers" if kind is Transformer else "tokenizers")
    error = pytest.importorskip("huggingface_hub.errors").LocalEntryNotFoundError("nothing on disk")

    def fail(*arguments, **options):
        raise error

    with pytest.raises(FileNotFoundError, match="no file or folder"):
        kind("./models/mine")([["a"]])
    with pytest.raises(FileNotFoundError, match="not a name"):
        kind("models/of/mine")([["a"]])
    monkeypatch.setattr(hub, "snapshot_download", fail)
    with pytest.raises(ConnectionError, match="offline"):
        kind("someone/something")([["a"]])
    error.__cause__ = OSError()
    error.__cause__.response = SimpleNamespace(status_code=404)
    with pytest.raises(FileNotFoundError, match="Check the spelling"):
        kind("someone/something")([["a"]])


def test_a_model_from_the_hub_is_pinned_to_its_commit(bert, tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    snapshot = shutil.copytree(bert, tmp_path / ("c0" * 20))
    monkeypatch.setattr(hub, "snapshot_download", lambda name, **options: snapshot)
    assert Transformer("someone/bert")._pinned().revision == "c0" * 20
    _model_folder._download.cache_clear()


@pytest.mark.parametrize("here", [["tokenizer.json"], ["config.json", "model.safetensors"]])
def test_a_snapshot_that_another_program_began_is_completed(bert, tmp_path, monkeypatch, here):
    hub = pytest.importorskip("huggingface_hub")
    (snapshot := tmp_path / ("c1" * 20)).mkdir()
    for name in here:
        shutil.copy(bert / name, snapshot)

    def download(name, local_files_only=False, **options):
        return snapshot if local_files_only else shutil.copytree(bert, snapshot, dirs_exist_ok=True)

    monkeypatch.setattr(hub, "snapshot_download", download)
    pinned = Transformer(f"someone/{tmp_path.name}", revision=snapshot.name)
    np.testing.assert_array_equal(pinned([["a"]]), Transformer(bert)([["a"]]))
