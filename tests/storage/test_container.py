import errno
import hashlib
import json
import os
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pslearn._storage import ArchiveError, container, read, write

DTYPES = st.sampled_from(["?", "i1", "u2", ">i4", "i8", "u8", "f2", "f4", ">f8"])
STATES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.sets(st.integers() | st.frozensets(st.text(), max_size=1), max_size=3)
    | arrays(DTYPES, array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=40)),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["$", "value", "a", 3, None]), inner, max_size=3)
    ),
    max_leaves=6,
)


def exactly(value):
    if isinstance(value, np.ndarray):
        little = value.astype(value.dtype.newbyteorder("<"))
        return little.dtype.str, little.shape, little.tobytes()
    if isinstance(value, dict):
        return {key: exactly(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(exactly, value))
    return value if isinstance(value, set) else repr(value)


def forge(path, change):
    """Rewrite a file's header and give it a valid checksum."""
    data = path.read_bytes()
    magic, layout, length, _ = struct.unpack("<8sIIQ", data[:24])
    contents = json.loads(data[24 : 24 + length])
    change(contents)
    header = json.dumps(contents).encode()
    header += b" " * (-(24 + len(header)) % 64)
    body = header + data[24 + length : -32]
    data = struct.pack("<8sIIQ", magic, layout, len(header), len(body) + 56) + body
    path.write_bytes(data + hashlib.sha256(data).digest())


@given(state=STATES, compress=st.booleans(), mmap=st.booleans())
def test_any_state_comes_back_bit_for_bit(tmp_path_factory, state, compress, mmap):
    path = tmp_path_factory.mktemp("archive") / "file"
    write(path, state, kind="test", compress=compress)
    assert exactly(read(path, kind="test", mmap=mmap)) == exactly(state)


def test_compression_drops_zeros_and_deflates_integers(tmp_path):
    weights = np.zeros((1001, 23), np.float32)
    weights[::9, 3], weights[5, 5] = 1.5, -0.0
    state = [weights, weights.T, np.arange(20_000)[::2]]
    write(tmp_path / "file", state, kind="test", compress=True)
    assert (tmp_path / "file").stat().st_size < sum(a.nbytes for a in state) / 20
    assert exactly(read(tmp_path / "file", kind="test")) == exactly(state)


def test_every_cut_and_every_altered_byte_is_refused(tmp_path):
    path = tmp_path / "file"
    write(path, {"w": np.arange(9.0), "name": "x"}, kind="test")
    data = path.read_bytes()
    for i in range(len(data)):
        for bad in (data[:i], data[:i] + bytes([data[i] ^ 1 << i % 8]) + data[i + 1 :]):
            path.write_bytes(bad)
            with pytest.raises(ArchiveError):
                read(path, kind="test")


def test_another_kind_and_newer_versions_are_named(tmp_path, monkeypatch):
    path = tmp_path / "file"
    write(path, 1, kind="shard", version=2)
    with pytest.raises(ArchiveError, match="'shard' file, not a model"):
        read(path, kind="model")
    with pytest.raises(ArchiveError, match="version 2, which is newer"):
        read(path, kind="shard")
    with monkeypatch.context() as patch:
        patch.setattr(container, "LAYOUT_VERSION", 7)
        write(path, 1, kind="shard")
    with pytest.raises(ArchiveError, match="version 7, which is newer"):
        read(path, kind="shard")


@pytest.mark.parametrize(
    "lie",
    [
        {"shape": [1 << 40]},
        {"shape": [1 << 34], "encoding": "sparse"},
        {"shape": [1 << 34], "encoding": "deflate"},
        {"encoding": "deflate"},
        {"encoding": "sparse"},
        {"shape": [-1]},
        {"shape": 3},
        {"dtype": "|O"},
        {"offset": 64},
        {"bytes": 1 << 50},
        {"encoding": "pickle"},
    ],
)
def test_declared_sizes_are_checked_even_under_a_valid_checksum(tmp_path, lie):
    write(tmp_path / "file", np.arange(9.0), kind="test")
    forge(tmp_path / "file", lambda contents: contents["arrays"][0].update(lie))
    with pytest.raises(ArchiveError, match="cannot load the test"):
        read(tmp_path / "file", kind="test")


def test_deep_nesting_is_refused(tmp_path):
    deep = json.loads("[" * 100 + "]" * 100)
    with pytest.raises(ValueError, match="nested over 64"):
        write(tmp_path / "file", deep, kind="test")
    write(tmp_path / "file", 1, kind="test")
    forge(tmp_path / "file", lambda contents: contents.update(state=deep))
    with pytest.raises(ArchiveError, match="nested over 64"):
        read(tmp_path / "file", kind="test")


@pytest.mark.parametrize("value", [print, 1j, {print}, np.array([print])])
def test_what_cannot_be_stored_is_named(tmp_path, value):
    with pytest.raises(ValueError, match=r"state\['a'\]\[1\]"):
        write(tmp_path / "file", {"a": [0, value]}, kind="test")
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write(tmp_path / "file", "old", kind="test")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*file"):
        write(tmp_path / "file", "new", kind="test")
    assert os.listdir(tmp_path) == ["file"]
    assert read(tmp_path / "file", kind="test") == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX resource limits")
def test_a_process_killed_in_mid_write_leaves_the_old_file(tmp_path):
    write(tmp_path / "file", "old", kind="test")
    # The kernel kills the writer as the file passes 100 kB, with no chance to clean up.
    code = (
        "import resource, signal, sys, numpy; from pslearn._storage import write\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))\n"
        "write(sys.argv[1], numpy.ones(100_000), kind='test')"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "file"], check=False)
    assert done.returncode == -signal.SIGXFSZ
    assert read(tmp_path / "file", kind="test") == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and modes")
def test_replacing_keeps_links_and_permissions(tmp_path):
    write(tmp_path / "file", "old", kind="test")
    (tmp_path / "file").chmod(0o600)
    (tmp_path / "link").symlink_to("file")
    write(tmp_path / "link", "new", kind="test")
    assert read(tmp_path / "file", kind="test") == "new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600
    with pytest.raises(ValueError, match="not a file"):
        write(tmp_path, "new", kind="test")
