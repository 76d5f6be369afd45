import gc

import pytest

from pslearn.io import read_sequences


def test_reading_starts_no_full_collection_and_leaves_the_collector_as_it_was(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "Ada ran", "label": [[0, 3, "PER"]]}\n' * 3000)
    usual, n_full = gc.get_threshold(), []

    def words(text):
        n_full.append(gc.get_stats()[2]["collections"])
        return [(0, 3), (4, 7)]

    gc.freeze()  # so that a few new objects are a large share of the old generation
    gc.collect()
    gc.set_threshold(100, 2, 2)
    try:
        before = gc.get_threshold()
        read_sequences(tmp_path / "a.jsonl", tokenizer=words)
        with pytest.raises(OSError, match="absent"):
            read_sequences(tmp_path / "absent.jsonl")
        assert gc.get_threshold() == before
    finally:
        gc.set_threshold(*usual)
        gc.unfreeze()
    assert len(set(n_full)) == 1
