"""Changes to shards, kept in a temporary folder so that memory does not grow with the data."""

import hashlib
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from pslearn._data.packed import Packed
from pslearn._data.shards import Shard


class Spool:
    """A folder that only this user can enter. It is deleted with the last of its shards."""

    def __init__(self) -> None:
        self._folder, self._n_files = Path(tempfile.mkdtemp(prefix="pslearn-")), 0
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def changed(
        self, shard: Shard, function: Callable[[Packed], Packed]
    ) -> tuple["SpooledShard", Packed]:
        """The shard that loads as ``function`` of this one, and that batch."""
        base = shard.base if isinstance(shard, SpooledShard) else shard
        original = base.load()
        data = function(shard.applied(original) if isinstance(shard, SpooledShard) else original)
        changes = _changes(original, data) | {"rows": _changes(original.rows, data.rows)}
        path, self._n_files = self._folder / f"{self._n_files}.targets", self._n_files + 1
        with path.open("wb") as file:
            pickle.dump(changes, file, pickle.HIGHEST_PROTOCOL)
        return SpooledShard(base, path, self), data


@dataclass(frozen=True, eq=False)
class SpooledShard:
    """A shard, and a file of what differs from it. This process wrote that file."""

    base: Shard
    path: Path
    spool: Spool | None  # None in a copy on another process, which must not delete the folder
    weight_scale: float = 1.0

    def load(self) -> Packed:
        return self.applied(self.base.load())

    def applied(self, original: Packed) -> Packed:
        with self.path.open("rb") as file:
            changes = pickle.load(file)
        data = replace(original, **changes | {"rows": replace(original.rows, **changes["rows"])})
        if self.weight_scale == 1:
            return data
        return replace(data, sample_weight=self.weight_scale * data.weights_of(data.everything))

    def fingerprint(self) -> list[Any]:
        with self.path.open("rb") as file:
            return [*self.base.fingerprint(), hashlib.file_digest(file, "sha256").hexdigest()]

    def __reduce__(self) -> tuple:
        return SpooledShard, (self.base, self.path, None, self.weight_scale)


def _changes(old: Any, new: Any) -> dict[str, Any]:
    """The fields of a dataclass that are other objects in ``new``."""
    values = {field.name: getattr(new, field.name) for field in fields(new)}
    return {name: value for name, value in values.items() if value is not getattr(old, name)}
