"""Text: sentences, tokens, spans and the schemes that write spans as tags."""

from pslearn._text import schemes
from pslearn._text.learned_tokenizer import Tokenizer
from pslearn._text.normalization import normalize, normalized_pieces
from pslearn._text.schemes import (
    SCHEMES,
    continues,
    from_spans,
    is_whole,
    look_like_tags,
    scheme_of,
    split_tag,
    to_spans,
    transition_mask,
)
from pslearn._text.spans import Span
from pslearn._text.splitting import sentences, warn_of_sentences
from pslearn._text.tokens import Offsets, are_offsets, locate, tokenize
