"""One container and one codec, for models, corpora, checkpoints and pickles."""

from pslearn._storage.codec import ABSENT, Absent, Code, decode, encode
from pslearn._storage.container import (
    MAGIC,
    Archive,
    ArchiveError,
    PathLike,
    checksum,
    read,
    refusing,
    replacing,
    write,
)
from pslearn._storage.crfsuite_file import CRFSUITE_MAGIC, CRFsuiteModel
from pslearn._storage.crfsuite_states import tagger_state, unscaled_encoder
from pslearn._storage.model_files import MODEL_VERSION, ModelFile, is_crfsuite
from pslearn._storage.parts import annotations_of, check_types, conforms, name_of, require
from pslearn._storage.pickles import Stored, publish
from pslearn._storage.weight_rows import WeightRows
