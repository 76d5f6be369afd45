"""Tiny random models, so nothing is downloaded."""

import pickle

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("accelerate")

from pslearn.annotation import Not  # noqa: E402
from pslearn.torch import ChainLoss, GridLoss  # noqa: E402
from pslearn.transformers import (  # noqa: E402
    AutoChainForTokenClassification,
    ChainCollator,
    tokenize_and_align,
)

TAGS = ["O", "B-PER", "I-PER"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "ad", "##a", "king", "met", "we", "left"]
X = [["we", "met", "Ada", "King"], ["Ada", "left"], ["we", "left"], ["Ada", "King", "met", "Ada"]]
Y = [["O", None, "B-PER", "I-PER"], [None, "O"], ["O", "O"], ["B-PER", None, "O", "B-PER"]]
TRUTH = [["O", "O", "B-PER", "I-PER"], ["B-PER", "O"], ["O", "O"], ["B-PER", "I-PER", "O", "B-PER"]]
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture
def tokenizer():
    vocab = {piece: k for k, piece in enumerate(PIECES)}
    return transformers.BertTokenizer(vocab=vocab, do_lower_case=True)


def tiny(kind="bert"):
    torch.manual_seed(0)
    return transformers.AutoConfig.for_model(kind, vocab_size=len(PIECES), **SIZES)


@pytest.fixture
def dirty_memory(monkeypatch):
    """New memory is often zero by chance, which would hide a tensor that nothing fills."""
    monkeypatch.setattr(torch, "empty_like", lambda t, **options: torch.full_like(t, 7, **options))


def test_each_word_has_one_start_which_carries_its_label(tokenizer):
    sentences = [["Ada", "\u200b", "left", "ada's"], [], ["we"]]
    labels = [["B-PER", np.int64(0), -100, 1], [], [None]]
    first, second = tokenize_and_align(tokenizer, sentences, labels, TAGS)
    assert first["word_starts"] == [0, 1, 0, 1, 1, 1, 0, 0, 0, 0]
    assert first["labels"] == [-100, 1, -100, 0, -100, 1, -100, -100, -100, -100]
    assert second["labels"] == [-100] * 3


@pytest.mark.parametrize("adds_space", [False, True])
def test_words_get_the_pieces_that_they_have_in_running_text(adds_space):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "a", "Ġ", "Ġa"]
    vocab = {piece: k for k, piece in enumerate(pieces)}
    tokenizer = transformers.RobertaTokenizer(
        vocab=vocab, merges=[("Ġ", "a")], add_prefix_space=adds_space
    )
    (example,) = tokenize_and_align(tokenizer, [["a", "aa"]])
    assert example["input_ids"] == [0, 7, 7, 5, 2] and example["word_starts"] == [0, 1, 1, 0, 0]


def test_a_long_sentence_is_cut_between_words_and_loses_none(tokenizer):
    words = ["Ada", "left", "Ada", "Ada", "adaaaaaaa", "we"]
    labels = [1, 0, 1, 2, 2, 0]
    examples = tokenize_and_align(tokenizer, [words], [labels], TAGS, max_length=6)
    assert [sum(example["word_starts"]) for example in examples] == [2, 2, 1, 1]
    assert max(len(example["input_ids"]) for example in examples) == 6
    assert [k for example in examples for k in example["labels"] if k >= 0] == labels


def test_windows_overlap_so_that_each_word_has_context(tokenizer):
    words = np.random.default_rng(0).choice(["Ada", "left", "adaaa"], 80).tolist()
    labels = [k % 3 for k in range(80)]
    examples = tokenize_and_align(tokenizer, [words], [labels], TAGS, max_length=34)
    assert [k for example in examples for k in example["labels"] if k >= 0] == labels
    assert max(len(example["input_ids"]) for example in examples) <= 34
    assert all(example["word_starts"].index(1) > 1 for example in examples[1:])


def test_a_word_that_spells_a_special_piece_is_text(tokenizer):
    (example,) = tokenize_and_align(tokenizer, [["we", "[SEP]", "[PAD]", "[MASK]"]])
    special = {tokenizer.sep_token_id, tokenizer.pad_token_id, tokenizer.mask_token_id}
    assert not special & set(example["input_ids"][:-1]) and sum(example["word_starts"]) == 4


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2"])
def test_an_entity_goes_on_past_the_models_last_position(tokenizer, kind):
    config = tiny(kind)
    config.max_position_embeddings = 10
    model = AutoChainForTokenClassification.from_config(config, tags=TAGS, chain={"scheme": "IOB2"})
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor([0.0, 2.0, 5.0])
    found = model.predict(tokenizer, [["Ada"] * 30, [], ["we"]], batch_size=2)
    assert found == [["B-PER"] + ["I-PER"] * 29, [], ["B-PER"]]
    assert model.predict(tokenizer, []) == []


def logits_alone(output, labels, **unused):
    return torch.nn.functional.cross_entropy(output.logits.transpose(1, 2), labels)


@pytest.mark.parametrize(
    ("settings", "options"),
    [({"label_smoothing_factor": 0.1}, {}), ({}, {"compute_loss_func": logits_alone})],
)
def test_training_that_would_pass_the_chain_by_is_refused(tokenizer, tmp_path, settings, options):
    trainer = transformers.Trainer(
        AutoChainForTokenClassification.from_config(tiny(), tags=TAGS),
        transformers.TrainingArguments(tmp_path, use_cpu=True, report_to=[], **settings),
        data_collator=ChainCollator(tokenizer),
        train_dataset=tokenize_and_align(tokenizer, X, Y, TAGS),
        **options,
    )
    with pytest.raises(ValueError, match="chain would never be trained"):
        trainer.train()


def test_a_loop_of_your_own_may_call_the_chain_itself(tokenizer):
    model = AutoChainForTokenClassification.from_config(tiny(), tags=TAGS)
    batch = ChainCollator(tokenizer)(tokenize_and_align(tokenizer, X, Y, TAGS))
    labels = batch.pop("labels")
    model.chain(model(**batch).logits, labels, batch["word_starts"]).backward()
    assert model.chain.transitions.grad.any()


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("second", ["O", {"O", "I-PER"}, Not("B-PER")])
def test_the_loss_is_that_of_the_words_alone(tokenizer, side, second):
    tokenizer.padding_side = side
    labels = [["B-PER", second], ["O", None, "B-PER", None]]
    batch = ChainCollator(tokenizer)(tokenize_and_align(tokenizer, [X[1], X[0]], labels, TAGS))
    model = AutoChainForTokenClassification.from_config(tiny(), tags=TAGS).eval()
    torch.nn.init.normal_(model.chain.transitions)
    output = model(**batch)
    words = output.logits[batch["word_starts"].bool()]
    said = [[1, 0 if second == "O" else {0, 2}]], [[0, None, 1, None]]
    first, last = (model.chain(w[None], y) for w, y in zip(words.split([2, 4]), said, strict=True))
    assert output.loss.item() == pytest.approx((first + last).item() / 2, rel=1e-5)
    assert torch.equal(output.predictions >= 0, batch["word_starts"].bool())


@pytest.mark.parametrize(
    ("sentences", "labels", "message"),
    [
        (["we met"], None, "Sentence 0"),
        (X[:2], [Y[0], ["O"]], "equence 1"),
        (X[:2], [Y[0], ["O", "B-LOC"]], "position 1"),
        (X[:1], [[0, 0, 3, 0]], "position 2"),
    ],
)
def test_wrong_input_is_named(tokenizer, sentences, labels, message):
    with pytest.raises(ValueError, match=message):
        tokenize_and_align(tokenizer, sentences, labels, TAGS)


def test_it_trains_under_trainer_and_is_saved_whole(tokenizer, tmp_path):
    model = AutoChainForTokenClassification.from_config(tiny(), tags=TAGS, chain={"scheme": "IOB2"})
    settings = transformers.TrainingArguments(
        tmp_path, max_steps=30, save_steps=30, use_cpu=True, report_to=[], disable_tqdm=True
    )
    trainer = transformers.Trainer(
        model,
        settings,
        data_collator=ChainCollator(tokenizer),
        train_dataset=tokenize_and_align(tokenizer, X, Y, TAGS),
        optimizers=(torch.optim.AdamW(model.parameter_groups(), lr=0.01), None),
    )
    trainer.train()
    assert model.predict(tokenizer, [*X, []], batch_size=3) == [*TRUTH, []]
    assert model.chain.transitions[1, 2] > model.chain.transitions[0, 2] + 0.1
    result = trainer.predict(tokenize_and_align(tokenizer, X, TRUTH, TAGS))
    assert np.array_equal(result.predictions, result.label_ids)

    model.save_pretrained(tmp_path / "saved")
    folders = tmp_path / "saved", tmp_path / "checkpoint-30"
    loaded = [AutoChainForTokenClassification.from_pretrained(folder) for folder in folders]
    for copy in (*loaded, pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(copy.state_dict(), model.state_dict())
        assert copy.predict(tokenizer, X) == TRUTH and copy.config.chain["scheme"] == "IOB2"


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "gpt2"])
def test_an_encoder_gains_a_chain_that_starts_at_zero(kind, tokenizer, tmp_path, dirty_memory):
    encoder = transformers.AutoModel.from_config(tiny(kind))
    encoder.save_pretrained(tmp_path)
    chain = {"loss": "ramp", "schedule": 10}
    model = AutoChainForTokenClassification.from_pretrained(
        tmp_path, id2label=dict(enumerate(TAGS)), chain=chain, local_files_only=True
    )
    assert not any(tensor.any() for tensor in model.chain.state_dict().values())
    assert torch.equal(model.get_input_embeddings().weight, encoder.get_input_embeddings().weight)
    assert [len(tags) for tags in model.predict(tokenizer, X)] == [4, 2, 2, 4]


class OwnModel(transformers.BertPreTrainedModel):
    def __init__(self, config):
        super().__init__(config)
        self.bert = transformers.BertModel(config)
        self.crf, self.grid = ChainLoss(3, "ramp", schedule=5), GridLoss(2)
        self.post_init()


def test_the_losses_survive_inside_a_model_of_your_own(tmp_path, dirty_memory):
    transformers.BertModel(tiny()).save_pretrained(tmp_path / "encoder")
    model = OwnModel.from_pretrained(tmp_path / "encoder")
    torch.testing.assert_close(
        model.crf.state_dict(), ChainLoss(3, "ramp", schedule=5).state_dict()
    )
    torch.testing.assert_close(model.grid.state_dict(), GridLoss(2).state_dict())
    for tensor in [*model.crf.state_dict().values(), model.grid.log_couplings.data]:
        tensor += 2
    model.save_pretrained(tmp_path / "own")
    loaded = OwnModel.from_pretrained(tmp_path / "own")
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
