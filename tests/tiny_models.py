"""Small random models in the hub's layout, so that tests of encoders need no download."""

import pytest

WORDS = "the a cat dog sat ran on mat Ada Paris lives in is far".split()  # noqa: SIM905
WINDOW = 14  # pieces of text: 18 positions, less two reserved ones and two special pieces


def write_bert(folder, seed=0, dtype="float32"):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from tokenizers import BertWordPieceTokenizer

    letters = "abcdefghijklmnopqrstuvwxyzEPS[].'"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *letters]
    pieces = list(dict.fromkeys([*pieces, *(f"##{letter}" for letter in letters)]))
    torch.manual_seed(seed)
    config = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=18,
        initializer_range=0.3,
    )
    transformers.BertModel(config).to(getattr(torch, dtype)).save_pretrained(folder)
    vocabulary = {piece: k for k, piece in enumerate(pieces)}
    BertWordPieceTokenizer(vocabulary, lowercase=False).save(str(folder / "tokenizer.json"))
    return folder


def write_model(folder, kind, loader="AutoModel", **settings):
    """Any architecture. A text model still needs the tokenizer of `write_bert` beside it."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings)
    getattr(transformers, loader).from_config(config).save_pretrained(folder)
    return folder


def write_vit(folder):
    """Patches of 8 pixels, and vectors of 16 numbers."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_ratio": 1}
    return write_model(folder, "dinov2", image_size=64, patch_size=8, **sizes)
