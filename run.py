"""Set up a virtual environment, build pslearn in it, and run the demo or the tests.

    python3 run.py demo
    python3 run.py test [--extras torch,plot] [pytest's arguments]

It needs Python 3.11 or later and a C compiler. It builds again only after a change.
"""

import argparse
import hashlib
import os
import subprocess
import sys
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


def prepare(folder: Path, extras: set[str]) -> Path:
    """Install pslearn with ``extras`` if need be, and return the folder of programs."""
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    if not any(programs.glob("pip*")):
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    stamp, wanted = folder / "pslearn-installed.txt", {fingerprint(), *extras}
    installed = set(stamp.read_text().split()) if stamp.exists() else set()
    sources = list(PACKAGE.rglob("*.pyx"))
    modules = {
        path.name.split(".")[0] for path in [*PACKAGE.rglob("*.so"), *PACKAGE.rglob("*.pyd")]
    }
    if not (wanted <= installed and all(source.stem in modules for source in sources)):
        print(f"Building pslearn into {folder}. This takes a few minutes.", flush=True)
        target = f".[{','.join(sorted(extras))}]" if extras else "."
        pip = programs / "python", "-m", "pip", "--disable-pip-version-check"
        call(*pip, "install", "--quiet", "--editable", target)
        stamp.write_text("\n".join(sorted(wanted)))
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
