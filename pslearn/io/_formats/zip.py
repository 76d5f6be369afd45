"""Zip archives of readable files, such as doccano's download. Nothing is unpacked to disk."""

import zipfile
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from pslearn.io._diagnostics import show
from pslearn.io._formats import excel as _excel
from pslearn.io._formats import json as _json
from pslearn.io._formats import line_pairs as _line_pairs
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._tools import doccano as _doccano
from pslearn.io._tools.schemas import read_objects

MAX_FILES = 1 << 16
_WORKBOOK = "xl/workbook.xml"
_NO_DATA = ("readme", "license", "licence")
_ENCRYPTED = 1  # A bit of a member's flags.


def evidence(source: Source, options: ReadOptions) -> Evidence:
    return Evidence.SIGNATURE if source.binary == "zip" else Evidence.NONE


def read(
    source: Source,
    options: ReadOptions,
    read_any: Callable[[Source, ReadOptions], Iterator[Record]],
) -> Iterator[Record]:
    if source.binary != "zip":
        raise source.error(None, "this is no zip archive or Excel workbook; check format=")
    if isinstance(source.path, zipfile.Path):
        raise source.error(None, "an archive inside an archive is not read; unpack the outer one")
    with source.seekable() as file:
        with source.damaged("zip archive or Excel workbook"):
            archive = zipfile.ZipFile(file)
        names = _checked_names(source, archive)
        if _WORKBOOK in names:
            yield from _excel.read(source, options, file)
            return
        archive.filename = source.name
        root = zipfile.Path(archive)
        paths = [root / name for name in _data_files(source, names)]
        if len(paths) > 1 and all(_is_doccano(_opened(source, path)) for path in paths):
            yield from read_objects(source, options, lambda file: _by_annotator(file, paths))
            return
        if len(paths) > 1 and not all(path.name.endswith(".ann") for path in paths):
            source.note(None, "its files are read one after the other", [p.name for p in paths])
        for path in paths:
            with _opened(source, path) as member:
                if not _line_pairs.is_tags(member):
                    yield from read_any(member, options)
                    source.adopt(member)


def _checked_names(source: Source, archive: zipfile.ZipFile) -> list[str]:
    """zipfile gives no more of a member than the size that it declares."""
    members = archive.infolist()
    if len(members) > MAX_FILES:
        raise source.error(None, f"it is over the limit of {MAX_FILES:,} files; split it")
    source.check_unpacked(sum(member.file_size for member in members))
    for member in members:
        is_plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        is_relative = "//" not in f"/{member.filename}" and member.filename
        if member.flag_bits & _ENCRYPTED or not is_plain or not is_relative:
            raise source.error(
                None,
                f"{show(member.filename)} is encrypted, or is packed or named in an unusual way; "
                "unpack the archive",
            )
    return [member.filename for member in members if not member.is_dir()]


def _data_files(source: Source, names: list[str]) -> list[str]:
    paths = {name: PurePosixPath(name) for name in names}
    found = [
        name
        for name, path in paths.items()
        if not any(part.startswith((".", "__MACOSX")) for part in path.parts)
        and path.stem.lower() not in _NO_DATA
    ]
    for name in found:
        if name.lower().endswith((".gz", ".bz2", ".xz")):
            raise source.error(None, f"{show(name)} is compressed itself; unpack the archive")
    # Beside brat's spans lie their texts and its configuration, and beside ATIS's words intents.
    return [name for name in found if name.endswith((".ann", "seq.in"))] or found


def _opened(source: Source, path: zipfile.Path) -> Source:
    with source.damaged("zip archive"):
        return Source(path, source.encoding)


def _is_doccano(member: Source) -> bool:
    with member:
        if member.suffix not in (".json", ".jsonl"):
            return False
        first = next(_json.values(member), (0, None))[1]
    return first is None or (isinstance(first, dict) and bool(_doccano.evidence(first)))


def _by_annotator(source: Source, paths: list[zipfile.Path]) -> Iterator[tuple[int, Any]]:
    """doccano gives each member of a project a file of every text, even one who labelled none."""
    active = [_has_spans(_opened(source, path)) for path in paths]
    for path, is_active in zip(paths, active, strict=True):
        if not is_active and any(active):
            source.note(None, "a file without any span is left out, as nobody's work", path.name)
            continue
        with _opened(source, path) as member:
            for line, record in _json.values(member):
                named = isinstance(record, dict)
                yield (
                    line,
                    record | {"annotator": PurePosixPath(path.name).stem} if named else record,
                )


def _has_spans(member: Source) -> bool:
    with member:
        return any(
            isinstance(record, dict) and _doccano.has_spans(record)
            for _, record in _json.values(member)
        )
