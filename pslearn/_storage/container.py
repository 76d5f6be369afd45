"""One versioned, checksummed, atomically written file that holds a state, as the codec gives it.

The layout is described in docs/model-files.md.
"""

import contextlib
import hashlib
import json
import math
import os
import stat
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO, Self

import numpy as np

from pslearn._legacy import format1
from pslearn._storage.codec import DTYPES, decode, encode, given_code, label_array, part_names
from pslearn._storage.parts import build
from pslearn._storage.weight_rows import WeightRows, index_of_weights, read_weight_rows

MAGIC = b"\x89PSL\r\n\x1a\n"
LAYOUT_VERSION = 1
MAX_HEADER_BYTES = 1 << 28
MAX_ARRAY_BYTES = 1 << 38

_PREFIX = struct.Struct("<8sIIQ")  # magic, layout version, header bytes, file bytes
_ALIGNMENT = 64
_DIGEST_BYTES = 32
_MAX_DEFLATE_RATIO = 1032
_INFLATED_TOGETHER = 1 << 15  # stored bytes
_HASHED_TOGETHER = 1 << 18
_FROM_WRONG_CONTENTS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(RecursionError, zlib.error),
)

PathLike = str | os.PathLike[str]
Fetch = Callable[[int, int], np.ndarray]


class ArchiveError(ValueError):
    """A file is damaged, is of another kind, or comes from a newer version."""


def write(
    path: PathLike, state: Any, *, kind: str, version: int = 1, compress: bool = False
) -> None:
    """Store `state` at `path`, which then holds either all of it or what it held before.

    `kind` says what the file is ("model", "checkpoint") and `version` which edition of that kind.
    With `compress`, zeros are left out and integer arrays are deflated, where that saves room.
    """
    arrays: list[np.ndarray] = []
    tree = encode(state, arrays)
    entries, blocks, offset = [], [], 0
    for array in arrays:
        encoding, block = _compressed(array) if compress else ("raw", _bytes_of(array))
        entries.append(
            {
                "dtype": array.dtype.str,
                "shape": array.shape,
                "encoding": encoding,
                "offset": offset,
                "bytes": len(block),
            }
        )
        blocks += [block, np.zeros(-len(block) % _ALIGNMENT, np.uint8)]
        offset += len(block) + len(blocks[-1])
    contents = {"kind": kind, "version": version, "arrays": entries, "state": tree}
    header = json.dumps(contents, separators=(",", ":")).encode("ascii")
    header += b" " * (-(_PREFIX.size + len(header)) % _ALIGNMENT)
    if len(header) > MAX_HEADER_BYTES or sum(a.nbytes for a in arrays) > MAX_ARRAY_BYTES:
        raise ValueError(
            f"cannot write {os.fspath(path)!r}: a file holds at most {MAX_ARRAY_BYTES:,} bytes "
            f"of arrays and {MAX_HEADER_BYTES:,} bytes of other values"
        )
    size = _PREFIX.size + len(header) + offset + _DIGEST_BYTES
    digest = hashlib.sha256()
    with replacing(path) as file:
        prefix = _PREFIX.pack(MAGIC, LAYOUT_VERSION, len(header), size)
        for piece in [memoryview(prefix + header), *(block.data for block in blocks)]:
            digest.update(piece)
            file.write(piece)
        file.write(digest.digest())


def read(
    path: PathLike,
    *,
    kind: str,
    version: int = 1,
    mmap: bool = False,
    verify: bool = True,
    code: dict[str, Any] | None = None,
) -> Any:
    """Return the state stored at `path`, if it is of this `kind` and no newer than `version`.

    With `mmap`, uncompressed arrays are read-only maps of the file and take no private memory.
    `verify=False` skips the checksum, for a file that has just passed it. `code` has the
    user's objects that a file cannot hold, by keyword.
    """
    with open(path, "rb") as file:
        size, fetch = os.fstat(file.fileno()).st_size, partial(_read, file)
        if mmap and size:
            fetch = partial(_slice, np.asarray(np.memmap(file, np.uint8, "r")))
        checked = partial(_read, file) if verify else None
        return Archive(path, size, fetch, checked, kind, version).state(code)


class Archive:
    """A file whose header has been checked. ``fetch(start, count)`` gives some of its bytes.

    The checksum is that of the bytes from ``to_verify``, unless that is None.
    """

    def __init__(
        self,
        path: PathLike,
        size: int,
        fetch: Fetch,
        to_verify: Fetch | None,
        kind: str,
        version: int,
    ) -> None:
        name = repr(os.fspath(path))
        self.path, self._kind, self._fetch = path, kind, fetch
        header_bytes = _read_prefix(fetch(0, min(size, _PREFIX.size)).tobytes(), size, name, kind)
        if to_verify:
            _verify(to_verify, size, name)
        self._start = _PREFIX.size + header_bytes
        with refusing(path, kind):
            self._contents = json.loads(fetch(_PREFIX.size, header_bytes).tobytes().decode("ascii"))
            _check_kind(self._contents, name, kind, version)
            _check_entries(self._contents["arrays"], size - _DIGEST_BYTES - self._start)
            self._weights = index_of_weights(self._contents) if kind == "model" else None

    @classmethod
    def in_memory(cls, path: PathLike, *, kind: str, version: int) -> Self:
        """The file as it is now, whatever becomes of it later."""
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            _read_prefix(file.read(_PREFIX.size), size, repr(os.fspath(path)), kind)
            with refusing(path, kind):
                fetch = partial(_slice, _read(file, 0, size))
        return cls(path, size, fetch, fetch, kind, version)

    def state(self, code: dict[str, Any] | None = None) -> Any:
        with refusing(self.path, self._kind):
            arrays = [self[index] for index in range(len(self._contents["arrays"]))]
            state = decode(self._contents["state"], arrays, code or {})
            if self._contents["version"] > 1:
                return state
            builders = format1.Builders(build, label_array, partial(given_code, code or {}))
            return format1.upgraded(self._kind, state, builders)

    def entry(self, key: str) -> Any:
        """One entry of the state, or None. No other is unpacked."""
        with refusing(self.path, self._kind):
            return decode(self._contents["state"].get(key), self, {})

    def part_names(self) -> set[str]:
        """Those of all the parts that the state holds."""
        with refusing(self.path, self._kind):
            return part_names(self._contents["state"])

    def weight_rows(self, kept: np.ndarray) -> np.ndarray:
        """Of a model's matrix of weights, the padded rows for which ``kept`` is true."""
        with refusing(self.path, self._kind):
            if self._weights is None:
                raise ValueError("its weights are no matrix")
            return self._weight_rows(self._contents["arrays"][self._weights], kept).whole

    def _weight_rows(self, entry: dict[str, Any], kept: np.ndarray | None = None) -> WeightRows:
        begin = self._start + entry["offset"]
        return read_weight_rows(lambda at, count: self._fetch(begin + at, count), entry, kept)

    def __getitem__(self, index: int) -> np.ndarray:
        entry = self._contents["arrays"][index]
        if index == self._weights:
            return self._weight_rows(entry)
        return _expanded(self._fetch(self._start + entry["offset"], entry["bytes"]), entry)


@contextlib.contextmanager
def refusing(path: PathLike, kind: str) -> Iterator[None]:
    """Whatever goes wrong while a file's contents are taken in is an error about that file."""
    name = repr(os.fspath(path))
    try:
        yield
    except ArchiveError:
        raise
    except MemoryError:
        raise ArchiveError(f"{name} does not fit in this machine's memory") from None
    except _FROM_WRONG_CONTENTS as error:
        cause = str(error) if isinstance(error, ValueError) else f"it is malformed ({error!r})"
        shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in cause[:400])
        raise ArchiveError(f"cannot load the {kind} {name}: {shown}") from None


def checksum(path: PathLike) -> str:
    """The checksum that ends the file at `path`. It tells one sound file from another."""
    with open(path, "rb") as file:
        file.seek(-_DIGEST_BYTES, os.SEEK_END)
        return file.read().hex()


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` only once it is whole and on disk."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise ValueError(f"cannot write {os.fspath(path)!r}: it is not a file; give a file name")
    folder, base = os.path.split(target)
    scratch = os.path.join(folder, f".{base[:40]}.{os.urandom(6).hex()}.part")
    try:
        with open(scratch, "xb") as file:
            with contextlib.suppress(OSError):
                os.chmod(scratch, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(scratch)
        if isinstance(error, OSError) and error.errno and error.filename in (None, scratch):
            error.filename = os.fspath(path)
        raise
    # The rename is durable only once the folder is; Windows cannot open one.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _read_prefix(prefix: bytes, actual: int, name: str, kind: str) -> int:
    """The length of the header, in a file of ``actual`` bytes."""
    if not prefix or not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise ArchiveError(f"{name} is not a pslearn {kind} file: it starts with {prefix[:8]!r}")
    if len(prefix) < _PREFIX.size:
        raise ArchiveError(f"{name} is cut short after {actual} bytes; copy or make it again")
    _, layout, header_bytes, size = _PREFIX.unpack(prefix)
    if layout > LAYOUT_VERSION:
        raise _too_new(name, layout, LAYOUT_VERSION)
    if actual != size:
        raise ArchiveError(
            f"{name} is cut short or damaged: it has {actual:,} bytes and should have {size:,}; "
            "copy or make it again"
        )
    if header_bytes > min(MAX_HEADER_BYTES, size - _PREFIX.size - _DIGEST_BYTES):
        raise ArchiveError(
            f"{name} is damaged: it declares a header of {header_bytes:,} bytes, more than the "
            f"file or the limit of {MAX_HEADER_BYTES:,}"
        )
    return header_bytes


def _too_new(name: str, found: int, known: int) -> ArchiveError:
    return ArchiveError(
        f"{name} has format version {found}, which is newer than this pslearn reads ({known}); "
        "upgrade pslearn"
    )


def _verify(fetch: Fetch, size: int, name: str) -> None:
    digest, end = hashlib.sha256(), size - _DIGEST_BYTES
    for start in range(0, end, _HASHED_TOGETHER):
        digest.update(fetch(start, min(end - start, _HASHED_TOGETHER)).data)
    if fetch(end, _DIGEST_BYTES).tobytes() != digest.digest():
        raise ArchiveError(f"{name} is damaged: its checksum does not match; copy or make it again")


def _check_kind(contents: Any, name: str, kind: str, version: int) -> None:
    if contents["kind"] != kind:
        raise ArchiveError(f"{name} is a {contents['kind']!r:.40} file, not a {kind} file")
    if not _is_count(contents["version"]):
        raise ValueError("the version is not a number")
    if contents["version"] > version:
        raise _too_new(name, contents["version"], version)


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 62


def _check_entries(entries: Any, room: int) -> None:
    """Hold every declared size against the file and the limits, before anything is allocated."""
    end = total = 0
    for entry in entries:
        shape, offset, stored = entry["shape"], entry["offset"], entry["bytes"]
        if entry["dtype"] not in DTYPES:
            raise ValueError(f"unknown array type {entry['dtype']}")
        if len(shape) > 32 or not all(map(_is_count, [*shape, offset, stored])):
            raise ValueError("an array has a size that is not a count")
        if offset < end or offset % _ALIGNMENT or offset + stored > room:
            raise ValueError("an array overlaps another or lies outside the file")
        count = math.prod(shape)
        size = count * np.dtype(entry["dtype"]).itemsize
        possible = {
            "raw": size == stored,
            "sparse": count <= 8 * stored,
            "deflate": size <= _MAX_DEFLATE_RATIO * stored,
        }
        if not possible[entry["encoding"]]:
            raise ValueError(f"an array of {size:,} bytes cannot come from {stored:,} stored bytes")
        end, total = offset + stored, total + size
    if total > MAX_ARRAY_BYTES:
        raise ValueError(f"its arrays take {total:,} bytes, over the limit of {MAX_ARRAY_BYTES:,}")


def _slice(whole: np.ndarray, start: int, count: int) -> np.ndarray:
    return whole[start : start + count]


def _read(file: BinaryIO, start: int, count: int) -> np.ndarray:
    block = np.empty(count, np.uint8)
    file.seek(start)
    if file.readinto(block) != count:  # type: ignore[attr-defined]
        raise ValueError("it shrank while it was read")
    return block


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _compressed(array: np.ndarray) -> tuple[str, np.ndarray]:
    """Return the encoding and bytes that store `array` exactly and compactly."""
    raw = _bytes_of(array)
    if array.nbytes < 1024:
        return "raw", raw
    if array.dtype.kind == "f":
        # Compared as integers, so that -0.0 survives. Mantissas do not deflate.
        bits = raw.view(f"u{array.itemsize}")
        present = bits != 0
        if np.count_nonzero(present) > 0.9 * len(bits):
            return "raw", raw
        return "sparse", np.concatenate([np.packbits(present), _bytes_of(bits[present])])
    # Byte planes: the high bytes of offsets and indices are nearly constant.
    planes = np.ascontiguousarray(raw.reshape(-1, array.itemsize).T)
    packed = np.frombuffer(zlib.compress(planes.data, 3), np.uint8)
    return ("deflate", packed) if len(packed) < 0.9 * len(raw) else ("raw", raw)


def _expanded(block: np.ndarray, entry: dict[str, Any]) -> np.ndarray:
    dtype, count = np.dtype(entry["dtype"]), math.prod(entry["shape"])
    if entry["encoding"] == "sparse":
        cut = (count + 7) // 8
        present = np.unpackbits(block[:cut], count=count).view(bool)
        values = block[cut:].view(dtype)
        if len(values) != np.count_nonzero(present):
            raise ValueError("a sparse array has the wrong number of values")
        flat = np.zeros(count, dtype)
        flat[present] = values
    elif entry["encoding"] == "deflate":
        size = count * dtype.itemsize
        planes = _inflated(block, size)
        flat = np.ascontiguousarray(planes.reshape(dtype.itemsize, count).T).reshape(-1).view(dtype)
    else:
        flat = block.view(dtype)
    return flat.reshape(entry["shape"])


def _inflated(block: np.ndarray, size: int) -> np.ndarray:
    """A piece at a time, since zlib would hold a large result twice."""
    out, stream, done = np.empty(size, np.uint8), zlib.decompressobj(), 0
    for start in range(0, len(block), _INFLATED_TOGETHER):
        piece = stream.decompress(block[start : start + _INFLATED_TOGETHER].data, size - done + 1)
        if done + len(piece) > size:
            raise ValueError("a deflated array has too many values")
        out[done : done + len(piece)] = np.frombuffer(piece, np.uint8)
        done += len(piece)
    if done < size:
        raise ValueError("a deflated array has too few values")
    return out
