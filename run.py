"""Set up a virtual environment, build pslearn in it, and run the demo or the tests.

    python3 run.py demo
    python3 run.py test [--extras torch,plot] [pytest's arguments]

It needs Python 3.11 or later and a C compiler. It builds again only after a change.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PACKAGE = ROOT / "pslearn"


def fingerprint() -> str:
    """A digest of everything that an editable install does not pick up by itself."""
    compiled = [path for path in PACKAGE.rglob("*") if path.suffix in (".pyx", ".pxd", ".c", ".h")]
    digest = hashlib.sha256(str(ROOT).encode())
    for path in [ROOT / "pyproject.toml", ROOT / "setup.py", *sorted(compiled)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def call(*command: object) -> None:
    if status := subprocess.call([str(word) for word in command], cwd=ROOT):
        sys.exit(status)


def project() -> dict:
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def requirements(extras: set[str]) -> list[str]:
    """What these extras need. Asking pip for the extras themselves would compile pslearn again."""
    table, found = project()["optional-dependencies"], []
    for extra in sorted(extras):
        if extra not in table:
            sys.exit(f"There is no extra {extra!r}. There are: {', '.join(table)}.")
        for line in table[extra]:
            own = re.fullmatch(r"pslearn\[(.+)\]", line.replace(" ", ""))
            found += requirements(set(own[1].split(","))) if own else [line]
    return found


def prepare(folder: Path, extras: set[str]) -> Path:
    """Install pslearn with ``extras`` if need be, and return the folder of programs."""
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    if not any(programs.glob("pip*")):
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    stamp, build = folder / "pslearn-installed.txt", fingerprint()
    installed = set(stamp.read_text().split()) if stamp.exists() else set()
    sources = list(PACKAGE.rglob("*.pyx"))
    modules = {
        path.name.split(".")[0] for path in [*PACKAGE.rglob("*.so"), *PACKAGE.rglob("*.pyd")]
    }
    pip = programs / "python", "-m", "pip", "--disable-pip-version-check", "install", "--quiet"
    added = requirements(extras - installed)
    if not (build in installed and all(source.stem in modules for source in sources)):
        print(f"Building pslearn into {folder}. This takes a few minutes.", flush=True)
        call(*pip, "--editable", ".", *requirements(extras))
        installed = {build}
    elif added:
        print(f"Adding to {folder}: {', '.join(sorted(extras - installed))}", flush=True)
        call(*pip, *added, *project()["dependencies"])
    stamp.write_text("\n".join(sorted(installed | extras)))
    return programs


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("task", choices=["demo", "test"])
    parser.add_argument("--extras", default="", help="more extras to install, comma-separated")
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv", help="default: .venv")
    options, rest = parser.parse_known_args()
    extras = set(options.extras.split(",")) - {""}
    if options.task == "demo":
        call(prepare(options.venv.resolve(), extras) / "pslearn", "demo", *rest)
    else:
        call(prepare(options.venv.resolve(), extras | {"test"}) / "python", "-m", "pytest", *rest)


if __name__ == "__main__":
    main()
