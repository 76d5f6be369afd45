"""CRFsuite's table of names (CQDB), which holds a model's labels and its attributes.

All numbers are little-endian 32-bit words, and offsets count from the table's start::

    "CQDB", size, flags, byte-order mark, number of names, offset of the index
    256 x (offset, number of slots)     where each hash table lies
    per name: id, size, the name and a zero byte
    per slot: hash, offset of the name  an empty slot is all zeros
    per id: offset of the name          the index
"""

import struct

import numpy as np
from numpy.typing import NDArray

from pslearn._core.lookup3 import hashes

_HEADER = struct.Struct("<4s5I")
_BYTE_ORDER = 0x62445371
_N_TABLES = 256
_FIRST_NAME = _HEADER.size + 8 * _N_TABLES


def expect(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"it is a damaged CRFsuite model: {what} is wrong")


def words(data: bytes, start: int, count: int, what: str) -> NDArray[np.int64]:
    expect(start + 4 * count <= len(data), what)
    return np.frombuffer(data, "<u4", count, start).astype(np.int64)


def read_names(table: bytes, count: int, what: str) -> list[bytes]:
    """The names by id. Each is held against its stored hash, which shows a changed byte."""
    expect(len(table) >= _FIRST_NAME, what)
    _, _, _, byte_order, n_names, index = _HEADER.unpack_from(table)
    expect(byte_order == _BYTE_ORDER and n_names == count, what)
    if not count:
        return []
    records = words(table, index, count, what)
    expect(records.min() >= _FIRST_NAME and records.max() + 8 < index, what)
    word_at = np.ndarray((len(table) - 3,), "<u4", table, strides=(1,))
    starts, sizes = records + 8, word_at[records + 4].astype(np.int64)
    expect(np.array_equal(word_at[records], np.arange(count)) and sizes.min() > 0, what)

    # The names follow one another, so together they are no longer than the table.
    order = np.argsort(records)
    ends = (starts + sizes)[order]
    expect(np.array_equal(ends[:-1], records[order][1:]) and ends[-1] + 16 * count == index, what)
    slots = words(table, int(ends[-1]), 4 * count, what).reshape(-1, 2)
    used = slots[slots[:, 1] > 0]
    found = np.column_stack([hashes(table, starts, sizes), records])[order]
    expect(np.array_equal(used[np.argsort(used[:, 1])], found), what)
    return [table[a:b] for a, b in zip(starts.tolist(), (starts + sizes - 1).tolist(), strict=True)]


def write_names(names: list[bytes]) -> bytes:
    body = b"".join(
        struct.pack("<II", i, len(name) + 1) + name + b"\0" for i, name in enumerate(names)
    )
    sizes = np.array([len(name) + 1 for name in names], np.int64)
    starts = np.cumsum(sizes + 8) - sizes
    keys, records = hashes(body, starts, sizes).astype(np.int64), starts - 8 + _FIRST_NAME

    # Each hash table is half empty, and a name takes the first free slot from its own on.
    widths = 2 * np.bincount(keys % _N_TABLES, minlength=_N_TABLES)
    firsts = np.cumsum(widths) - widths
    places: dict[int, None] = {}
    layout = list(zip(firsts.tolist(), widths.tolist(), strict=True))
    for key in keys.tolist():
        (first, width), step = layout[key % _N_TABLES], key >> 8
        while first + step % width in places:
            step += 1
        places[first + step % width] = None
    slots = np.zeros((2 * len(names), 2), "<u4")
    slots[list(places)] = np.column_stack([keys, records])

    first_slot = _FIRST_NAME + len(body)
    index = first_slot + slots.nbytes
    size = index + 4 * len(names)
    header = _HEADER.pack(b"CQDB", size, 0, _BYTE_ORDER, len(names), index if names else 0)
    tables = np.column_stack([np.where(widths, first_slot + 8 * firsts, 0), widths]).astype("<u4")
    return header + tables.tobytes() + body + slots.tobytes() + records.astype("<u4").tobytes()
