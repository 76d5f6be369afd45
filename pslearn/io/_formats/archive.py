"""Zip archives of readable files, such as doccano's download. Nothing is unpacked to disk."""

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import IO, Any

from pslearn.io._diagnostics import show
from pslearn.io._formats import excel, json, line_pairs, webanno
from pslearn.io._record import ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._tools import doccano
from pslearn.io._tools.schemas import read_objects

MAX_FILES = 1 << 16
_WORKBOOK = "xl/workbook.xml"
_NO_DATA = ("readme", "license", "licence")
_ENCRYPTED = 1  # A bit of a member's flags.


def read(
    source: Source,
    options: ReadOptions,
    read_any: Callable[[Source, ReadOptions], Iterator[Record]],
) -> Iterator[Record]:
    if isinstance(source.path, zipfile.Path):
        raise source.error(None, "an archive inside an archive is not read; unpack the outer one")
    with source.seekable() as file:
        archive = opened_archive(source, file)
        names = [member.filename for member in archive.infolist() if not member.is_dir()]
        if _WORKBOOK in names:
            yield from excel.read(source, options, file)
            return
        archive.filename = source.name
        root = zipfile.Path(archive)
        paths = [root / name for name in _data_files(source, names)]
        if len(paths) > 1 and all(_is_doccano(_opened(source, path)) for path in paths):
            yield from read_objects(source, options, lambda file: _by_annotator(file, paths))
            return
        if len(paths) > 1 and not all(path.name.endswith(".ann") for path in paths):
            source.note(None, "its files are read one after the other", [p.name for p in paths])
        if len(paths) > 1:
            options = replace(options, layers=_layers(source, paths))
        for path in paths:
            with _opened(source, path) as member:
                if not line_pairs.is_tags(member):
                    yield from read_any(member, options)
                    source.adopt(member)


def opened_archive(source: Source, file: IO[bytes]) -> zipfile.ZipFile:
    """The archive, if it is within the limits. zipfile gives no more than a member declares."""
    with source.damaged("zip archive or Excel workbook"):
        archive = zipfile.ZipFile(file)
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
    return archive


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
    beside = {name.removesuffix("ann") + "txt" for name in found if name.endswith(".ann")}
    unread = {name for name in found if beside and name.endswith((".txt", ".conf"))} - beside
    for name in found:
        if name.endswith("seq.in"):
            beside |= {name.removesuffix("seq.in") + other for other in ("seq.out", "label")}
    for name in sorted(unread):
        if name.endswith(".txt"):
            source.note(None, "a text without its .ann file is not read", name)
    return [name for name in found if name not in beside and name not in unread]


def _layers(source: Source, paths: list[zipfile.Path]) -> list[str]:
    """The features that WebAnno's files have between them."""
    names: dict[str, None] = {}
    for path in paths:
        if path.name.lower().endswith(".tsv"):
            with _opened(source, path) as member:
                names |= dict.fromkeys(webanno.features(member))
    return list(names)


def _opened(source: Source, path: zipfile.Path) -> Source:
    with source.damaged("zip archive"):
        return Source(path, source.encoding)


def _is_doccano(member: Source) -> bool:
    with member:
        if member.suffix not in (".json", ".jsonl"):
            return False
        first = next(json.values(member), (0, None))[1]
    return first is None or (isinstance(first, dict) and bool(doccano.evidence(first)))


def _by_annotator(source: Source, paths: list[zipfile.Path]) -> Iterator[tuple[int, Any]]:
    """doccano gives each member of a project a file of every text, even one who labelled none."""
    active = [_has_spans(_opened(source, path)) for path in paths]
    for path, is_active in zip(paths, active, strict=True):
        if not is_active and any(active):
            source.note(None, "a file without any span is left out, as nobody's work", path.name)
            continue
        with _opened(source, path) as member:
            for line, record in json.values(member):
                named = isinstance(record, dict)
                yield (
                    line,
                    record | {"annotator": PurePosixPath(path.name).stem} if named else record,
                )


def _has_spans(member: Source) -> bool:
    with member:
        return any(
            isinstance(record, dict) and doccano.has_spans(record)
            for _, record in json.values(member)
        )
