"""Text, from characters to labelled spans.

    text → lines or sentences → tokens → features, by templates → tags, in a scheme → spans

`WordTagger` goes from the tokens to the tags in one compiled pass. This package needs NumPy alone,
and `pslearn.runtime` waits for it, so keep it quick to import.
"""

from pslearn._text import schemes
from pslearn._text.learned_tokenizer import Tokenizer
from pslearn._text.normalization import normalize, normalized_pieces
from pslearn._text.places import Field, Finder, comparable, cut_for_values
from pslearn._text.raw_text import Decided, TextSpan, find_spans, span_reader, text_cutter
from pslearn._text.schemes import (
    SCHEMES,
    continues,
    from_spans,
    is_whole,
    look_like_tags,
    scheme_of,
    split_tag,
    to_spans,
)
from pslearn._text.spans import Span
from pslearn._text.splitting import sentences, warn_of_sentences
from pslearn._text.templates import Templates, read_templates
from pslearn._text.tokens import Offsets, are_offsets, locate, tokenize
from pslearn._text.word_tagger import UnusableWordError, WordTagger
