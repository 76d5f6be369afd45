"""Find a pretrained model's files, in a folder or on the Hugging Face hub, and identify them."""

import hashlib
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from pslearn._common import require

# Data only: no Python file and no pickle is ever fetched.
_FILES = (
    "config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "*.model",
)


@dataclass(frozen=True)
class ModelFolder:
    source: str  # as the user wrote it
    path: Path
    revision: str | None  # the hub's commit
    weights: tuple[Path, ...]
    digest: str  # of all its files, so a model is the same one wherever it lies


def find_model(
    source: str | os.PathLike[str], revision: str | None, extra: str, also: tuple[str, ...] = ()
) -> ModelFolder:
    """The model in the folder ``source``, or else the hub's of that name, ``also`` these files."""
    name, patterns = os.fspath(source), _FILES + also
    path, commit = Path(name).expanduser(), None
    if not path.is_dir():
        if path.exists():
            raise ValueError(f"{name!r} is a file. Give the folder that holds the model.")
        if not isinstance(source, str) or path.is_absolute() or name.startswith("."):
            raise FileNotFoundError(f"There is no file or folder {name!r}.")
        path = _download(name, revision, extra, patterns)
        commit = path.name
    weights = tuple(sorted(path.glob("model*.safetensors")))
    if not weights:
        raise ValueError(
            f"{name!r} has no model.safetensors. Weights in other formats can run code when they "
            "are loaded, so they are not read. If you trust the model, load it with transformers, "
            "write it to a folder with save_pretrained, and give that folder."
            + (" If you are offline, its download may be incomplete." if commit else "")
        )
    files = sorted(file for pattern in patterns for file in path.glob(pattern))
    return ModelFolder(name, path, commit, weights, digest_of(tuple(files)))


def digest_of(files: tuple[Path, ...]) -> str:
    """A hash of the files' contents. They are read again only when one has changed."""
    stamps = tuple((file.stat().st_size, file.stat().st_mtime_ns) for file in files)
    return _digest(tuple(file.absolute() for file in files), stamps)


@lru_cache(maxsize=64)
def _digest(files: tuple[Path, ...], stamps: tuple) -> str:
    total = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


@lru_cache(maxsize=64)  # one process keeps to one revision, and asks the hub once
def _download(name: str, revision: str | None, extra: str, patterns: tuple[str, ...]) -> Path:
    hub = require("huggingface_hub", extra)
    errors = require("huggingface_hub.errors", extra)
    try:
        # Other programs leave snapshots with only some files, so the hub is always given its say.
        # Where it cannot be reached, the library falls back on what is here.
        return Path(
            hub.snapshot_download(
                name, revision=revision, allow_patterns=list(patterns), tqdm_class=_patient_bar()
            )
        )
    except errors.HFValidationError:
        raise FileNotFoundError(
            f"There is no file or folder {name!r}, and it is not a name that a model on the "
            "Hugging Face hub can have, such as 'google-bert/bert-base-cased'."
        ) from None
    except errors.RevisionNotFoundError as error:
        raise FileNotFoundError(f"The model {name!r} has no revision {revision!r}.") from error
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        if _is_refusal(error) or _is_refusal(error.__cause__):
            raise FileNotFoundError(
                f"There is no file or folder {name!r}, and the Hugging Face hub offers no model "
                "of that name. Check the spelling; a private or gated model needs `hf auth login`."
            ) from error
        raise ConnectionError(
            f"There is no file or folder {name!r}, no model of that name is fully downloaded, and "
            "the Hugging Face hub cannot be reached: you are offline, or HF_HUB_OFFLINE is set. "
            "Connect once, or copy the model here and give its folder."
        ) from error


def _patient_bar() -> type:
    """The hub's progress bar, which here shows only once there is something to wait for."""
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": 1})

    return Bar


def _is_refusal(error: BaseException | None) -> bool:
    """Whether the hub answered, but has nothing under that name for this user."""
    return getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404)
