"""Raw text to sentences and tokens."""

from pslearn._rawtext.habits import Tokenizer
from pslearn._rawtext.splitting import sentences, warn_of_sentences
from pslearn._rawtext.tokens import Offsets, are_offsets, locate, tokenize
