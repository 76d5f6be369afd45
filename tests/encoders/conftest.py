import pytest
from tiny_models import write_bert


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return write_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def encoded(monkeypatch):
    """The sentences that a transformer is run on, starting from an empty cache in memory."""
    from pslearn.encoders import _text_network, _vector_cache

    seen, encode = [], _text_network.TextNetwork.encode

    def recording(self, sentences):
        seen.extend(sentences)
        return encode(self, sentences)

    monkeypatch.setattr(_text_network.TextNetwork, "encode", recording)
    _vector_cache._in_memory.cache_clear()
    return seen


@pytest.fixture(autouse=True)
def hardware(monkeypatch):
    """Pretend that the machine has bfloat16, or has not. Tests begin without, on any machine."""

    def choose(bfloat16):
        monkeypatch.setattr("pslearn.encoders._frozen.has_bfloat16", lambda device: bfloat16)

    choose(bfloat16=False)
    return choose
