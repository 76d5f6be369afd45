"""Any token classifier of Transformers, with a `ChainLoss` over its words' scores."""

import copy
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING, AutoConfig
from transformers.utils import ModelOutput

from pslearn.torch import ChainLoss
from pslearn.transformers._aligning import ChainCollator, longest_input, tokenize_and_align


@dataclass
class ChainOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None
    predictions: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


class AutoChainForTokenClassification:
    """Like ``AutoModelForTokenClassification``, but the words' scores go through a `ChainLoss`.

    The model is a subclass of the usual one, with the same weights and those of its ``chain``. It
    takes the batches of `ChainCollator`, and returns ``loss``, the pieces' ``logits`` and, outside
    training, ``predictions``: each word's best label on its first piece, and -100 on the others.
    ``Trainer`` gathers only those. The model has two more methods:

    ``predict(tokenizer, sentences, batch_size=32)``
        A list of tags for each list of words.
    ``parameter_groups(chain_lr=0.03)``
        Groups for an optimiser. The chain starts at zero, and hardly moves at an encoder's rate.

    Examples
    --------
    >>> from transformers import BertConfig
    >>> from pslearn.transformers import AutoChainForTokenClassification
    >>> config = BertConfig(vocab_size=9, hidden_size=12, num_hidden_layers=1)
    >>> model = AutoChainForTokenClassification.from_config(config, tags=["O", "B-PER", "I-PER"])
    >>> model.chain
    ChainLoss(3, loss='likelihood')
    """

    @staticmethod
    def from_pretrained(
        source: Any,
        *,
        tags: Sequence[str] | None = None,
        chain: dict[str, Any] | None = None,
        **options: Any,
    ) -> Any:
        """Load an encoder, a token classifier, or what this model's ``save_pretrained`` wrote.

        Parameters
        ----------
        source : a name on the hub, or a folder
        tags : list of str, optional
            The labels, in order. By default those of the configuration.
        chain : dict, optional
            Plain parameters of `ChainLoss`, which are saved in the configuration. With a
            ``"scheme"``, predictions are valid under it. For a channel, replace ``model.chain``.
        **options
            As in Transformers' own ``from_pretrained``.
        """
        config = options.pop("config", None)
        if config is None:
            where = {name: options[name] for name in _WHERE if name in options}
            config, options = AutoConfig.from_pretrained(
                source, return_unused_kwargs=True, **options
            )
            options |= where
        config = _configured(config, tags, chain)
        return _with_chain(_usual_class(config)).from_pretrained(source, config=config, **options)

    @staticmethod
    def from_config(
        config: Any, *, tags: Sequence[str] | None = None, chain: dict[str, Any] | None = None
    ) -> Any:
        """A model with random weights. The keywords are those of `from_pretrained`."""
        config = _configured(config, tags, chain)
        return _with_chain(_usual_class(config))(config)


# Reading a configuration uses these up, and the weights must come from the same place.
_WHERE = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")


def _configured(config: Any, tags: Sequence[str] | None, chain: dict[str, Any] | None) -> Any:
    config = copy.deepcopy(config)
    if tags is not None:
        if isinstance(tags, str) or len(set(tags)) < len(tags):
            raise ValueError(f"tags must be a list of different names, got {tags!r:.80}")
        config.id2label = dict(enumerate(tags))
        config.label2id = {tag: k for k, tag in enumerate(tags)}
    config.chain = {"reduction": "token_mean"} | getattr(config, "chain", {}) | (chain or {})
    if config.chain.get("annotation") is not None or config.chain.get("reject_cost") is not None:
        raise ValueError(
            "chain takes neither annotation, which a configuration cannot store, nor reject_cost. "
            "For a channel, set model.chain = ChainLoss(..., annotation=...) before training."
        )
    config.keys_to_ignore_at_inference = ["logits", "hidden_states", "attentions"]
    return config


def _usual_class(config: Any) -> Any:
    if type(config) not in MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING:
        raise ValueError(f"Transformers has no token classifier for a {type(config).__name__}.")
    return MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING[type(config)]


@cache
def _with_chain(usual: Any) -> Any:
    """The subclass takes its base's name and module, by which Transformers finds how to load it."""
    return type(usual.__name__, (_WithChain, usual), {"__module__": usual.__module__})


def _unpickled(usual: Any) -> Any:
    return object.__new__(_with_chain(usual))


class _WithChain:
    config: Any
    device: Any
    training: bool
    accepts_loss_kwargs = False  # so Trainer averages accumulated batches itself

    def __init__(self, config: Any) -> None:
        usual: Any = super()
        usual.__init__(config)
        tags = [config.id2label[k] for k in range(config.num_labels)]
        constrained = tags if "scheme" in config.chain else None
        self.chain = ChainLoss(len(tags), tags=constrained, **config.chain)

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return _unpickled, (type(self).__bases__[1],), self.__getstate__()

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        word_starts: Tensor | None = None,
        labels: Tensor | None = None,
        **inputs: Any,
    ) -> Any:
        """Without ``word_starts``, every piece that is attended to is a token of the chain."""
        usual: Any = super()
        if token_type_ids is not None:
            inputs["token_type_ids"] = token_type_ids
        as_tuple = inputs.pop("return_dict", None) is False
        found = usual.forward(
            input_ids=input_ids, attention_mask=attention_mask, return_dict=True, **inputs
        )
        if labels is None and self.training and found.logits.requires_grad:
            found.logits.register_hook(self._check_chain_is_trained)
        mask = attention_mask if word_starts is None else word_starts
        output = ChainOutput(
            loss=None if labels is None else self.chain(found.logits, labels, mask),
            logits=found.logits,
            predictions=None if self.training else self.chain.decode(found.logits, mask),
            hidden_states=found.hidden_states,
            attentions=found.attentions,
        )
        return output.to_tuple() if as_tuple else output

    def _check_chain_is_trained(self, gradient: Tensor) -> None:
        if self.chain.transitions.requires_grad and not self.chain._has_trained:
            raise ValueError(
                "This loss was computed from the logits alone, so the chain would never be "
                "trained. Trainer keeps the labels from the model under label_smoothing_factor "
                "and compute_loss_func: leave those out. For labels that may be wrong, set "
                "model.chain = ChainLoss(..., annotation=Noisy(rate))."
            )

    def parameter_groups(self: Any, chain_lr: float = 0.03) -> list[dict[str, Any]]:
        own = list(self.chain.parameters())
        others = [p for p in self.parameters() if not any(p is q for q in own)]
        return [{"params": others}, {"params": own, "lr": chain_lr, "weight_decay": 0.0}]

    @torch.no_grad()
    def predict(
        self: Any, tokenizer: Any, sentences: Iterable[Sequence[str]], batch_size: int = 32
    ) -> list[list[str]]:
        sentences, collator = list(sentences), ChainCollator(tokenizer)
        longest = min(longest_input(tokenizer), _n_positions(self))
        examples = tokenize_and_align(tokenizer, sentences, max_length=longest)
        was_training, scores = self.training, [torch.empty(0, self.config.num_labels)]
        self.eval()
        try:
            for begin in range(0, len(examples), batch_size):
                batch = collator(examples[begin : begin + batch_size])
                logits = self(**{k: v.to(self.device) for k, v in batch.items()}).logits
                scores.append(logits.cpu()[batch["word_starts"].bool()])
        finally:
            self.train(was_training)
        # One chain for a whole sentence, so that an entity goes on where a window ends.
        return [
            [self.config.id2label[k] for k in self.chain.decode(words[None])[0].tolist()]
            for words in torch.cat(scores).split([len(words) for words in sentences])
        ]


def _n_positions(model: Any) -> int:
    """The most pieces that the model can read. RoBERTa and its kin count on from their padding."""
    for name, table in model.named_modules():
        if (
            name.endswith(".position_embeddings")
            and getattr(table, "padding_idx", None) is not None
        ):
            return int(len(table.weight) - table.padding_idx - 1)
    positions = getattr(model.config, "max_position_embeddings", None) or -1
    return positions if positions > 0 else sys.maxsize
