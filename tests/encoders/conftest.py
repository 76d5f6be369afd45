import pytest
from tiny_models import write_bert


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return write_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def encoded(monkeypatch):
    """The sentences that a transformer is run on, starting from an empty cache in memory."""
    from pslearn.encoders import _network, _sentence_cache

    seen, encode = [], _network.Network.encode

    def recording(self, sentences):
        seen.extend(sentences)
        return encode(self, sentences)

    monkeypatch.setattr(_network.Network, "encode", recording)
    _sentence_cache._in_memory.cache_clear()
    return seen
