import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from examples.huggingface import MODEL, ChainTagger, sample_data, train  # noqa: E402


@pytest.fixture(scope="module")
def model():
    """The first layer of the real encoder."""
    torch.manual_seed(0)
    try:
        model = ChainTagger(MODEL, ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"], n_layers=1)
    except OSError as error:
        pytest.skip(f"cannot fetch {MODEL}: {error}")
    model.encoder.base_model.embeddings.requires_grad_(False)
    return model


def test_each_word_has_one_place_in_the_chain(model):
    sentences = [["Ouagadougou", "\u200b", "isn't", "far"], ["yes"]]
    logits, firsts = model.emissions(sentences)
    assert logits.shape[1] > 8 and firsts.sum(dim=1).tolist() == [4, 1]
    assert [len(row) for row in model.predict(sentences)] == [4, 1]
    with pytest.raises(ValueError, match="split it"):
        model.emissions([["word"] * 600])


def test_partial_labels_train_the_encoder_and_the_transitions(model):
    sentences, tags = sample_data()[0]
    body = model.encoder.base_model.transformer.layer[0].ffn.lin1.weight
    before = body.detach().clone()
    losses = list(train(model, sentences, tags, epochs=10))
    assert losses[-1] < losses[0] / 4 and not torch.equal(body, before)
    assert model.chain.transitions[1, 2] > model.chain.transitions[0, 2]
    for given, found in zip(tags, model.predict(sentences), strict=True):
        assert [tag or guess for tag, guess in zip(given, found, strict=True)] == found
