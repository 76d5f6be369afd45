"""Send our files through the real Label Studio and doccano, and read their exports back.

    python .ci/round_trips.py [--folder FOLDER] [--only TOOL]

Each tool gets an environment of its own in FOLDER (by default build/round-trips), which takes a few
minutes and about 2 GB the first time. It then runs in a process of its own, on SQLite, with no
server, no telemetry and no check for updates. This is no part of .ci/run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import venv
import warnings
from pathlib import Path

from pslearn.cli import main as pslearn
from pslearn.io import FormatWarning, write_sequences

HERE = Path(__file__).resolve().parent
REQUIREMENTS = {
    "label-studio": ["label-studio==1.23.2"],
    "doccano": ["doccano==1.8.4", "numpy<2", "marshmallow<4"],
}
CONFIG = """<View>
  <Labels name="{0}" toName="{1}">
    <Label value="PER"/><Label value="LOC"/><Label value="ORG"/>
  </Labels>
  <Text name="{1}" value="${2}"/>
</View>"""

X = [
    ["Jean-Luc", "left", "New York", "."],
    ["Rain", "fell"],
    ["😀", "Ada", "saw", "北京"],
    ["Rain", "fell"],
]
Y = [["B-PER", "O", "B-LOC", "O"], ["O", "O"], ["O", "B-PER", "O", "B-LOC"], ["O", "O"]]
TEXTS = ["Jean-Luc left\nNew York.", "Rain fell", "😀 Ada saw 北京", "Rain fell"]
METADATA = [{"id": 70, "page": 3}, {"id": 71}, {"id": 72, "by": "x"}, {"id": 73, "tags": ["a"]}]
NESTED = {"text": "Bank of Oslo", "label": [[0, 12, "ORG"], [8, 12, "LOC"]]}


def python_of(tool: str, folder: Path) -> Path:
    environment = folder / tool
    if not (environment / "installed").exists():
        venv.create(environment, with_pip=True)
        install = ["-m", "pip", "install", "-q", "--no-compile", *REQUIREMENTS[tool]]
        subprocess.run([environment / "bin/python", *install], check=True)
        (environment / "installed").touch()
    return environment / "bin/python"


def write_files(tool: str, folder: Path) -> dict[str, str]:
    """Write what the tool is to import, and return each file's labelling configuration."""

    def write(name: str, y: list, **more: object) -> None:
        write_sequences(folder / f"{name}.json", X, y, tool, texts=TEXTS, metadata=METADATA, **more)

    write("plain", Y)
    (folder / "nested.jsonl").write_text(json.dumps(NESTED))
    run("convert", folder / "nested.jsonl", folder / "nested.json", "--to", tool)
    configs = dict.fromkeys(["plain", "nested"], CONFIG.format("label", "text", "text"))
    if tool == "doccano":
        return configs
    write("partial", [["B-PER", None, None, "O"], [None, None], *Y[2:]])
    write("crowd", [[{"ann": tag, 1: "O", 999: "O"} for tag in tags] for tags in Y])
    configs |= dict.fromkeys(["partial", "crowd"], configs["plain"])
    configs |= dict.fromkeys(["named", "predicted"], CONFIG.format("ner", "story", "body"))
    config = folder / "config.xml"
    config.write_text(configs["named"])
    write("named", Y, label_config=config)
    # The first task shows no names, and the model finds an entity in it.
    tasks = json.loads((folder / "named.json").read_text("utf-8"))
    tasks[0]["annotations"] = []
    (folder / "export.txt").write_text(json.dumps(tasks))
    run("train", folder / "plain.json", "-q", "-o", folder / "model.psl")
    output = "--to", tool, "-o", folder / "predicted.json"
    run("tag", folder / "model.psl", folder / "export.txt", *output)
    return configs


def run(*arguments: object) -> None:
    if pslearn(list(map(str, arguments))):
        sys.exit(f"pslearn {arguments[0]} failed")


def contents(path: Path) -> list[dict]:
    """Each text with its words, labels, nested spans and metadata, as pslearn reads them."""
    run("convert", path, path.with_suffix(".read"), "--to", "json")
    records = map(json.loads, path.with_suffix(".read").read_text("utf-8").splitlines())
    # A tool numbers the texts that have no id.
    return [
        {key: value for key, value in record.items() if key != "id" or "nested" not in path.name}
        for record in records
    ]


def differences(sent: Path, export: Path) -> list[str]:
    found, expected = contents(export), contents(sent)
    if len(found) != len(expected):
        return [f"{len(found)} texts came back, of {len(expected)}"]
    keys = ["text", "tokens", "labels", "nested_spans", "id"]
    return [
        f"{key}: sent {before.get(key)!r}, got {after.get(key)!r}"
        for before, after in zip(expected, found, strict=True)
        for key in (keys if export.suffix == ".csv" else {*keys, *before})
        if before.get(key) != after.get(key)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build/round-trips")
    parser.add_argument("--only", choices=REQUIREMENTS)
    arguments = parser.parse_args()
    environments = arguments.folder.resolve()
    warnings.simplefilter("ignore", FormatWarning)
    failed = 0
    for tool in [arguments.only] if arguments.only else REQUIREMENTS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            configs = write_files(tool, folder)
            (folder / "configs").write_text(json.dumps(configs))
            script = HERE / "tools" / f"{tool.replace('-', '_')}_trip.py"
            clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
            subprocess.run([python_of(tool, environments), script, folder], check=True, env=clean)
            for each in configs:
                exports = sorted((folder / "exports").glob(f"{each}-*"))
                failed += not exports
                for export in exports:
                    problems = differences(folder / f"{each}.json", export)
                    print(f"{tool} {export.name}:", "; ".join(problems) or "the same")
                    failed += bool(problems)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
