"""Run the Python blocks of the README and of each docs page, and every example.

A page's blocks run in order, as one program, in an empty folder. Name files to run only those.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def program(page: str) -> str:
    """The page's code, with blank lines for its prose so that line numbers stay true."""
    code = ""
    for block in BLOCK.finditer(page):
        code += "\n" * (page.count("\n", 0, block.start(2)) - code.count("\n"))
        code += re.sub(f"(?m)^{block[1]}", "", block[2])
    return code


def passes(path: Path) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        script = path
        if path.suffix == ".md":
            if not (code := program(path.read_text("utf-8"))):
                return True
            script = Path(folder, f"{path.stem}_md.py")
            script.write_text(code, "utf-8")
        start = time.perf_counter()
        done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True)
    outcome = "FAILED" if done.returncode else "ok"
    print(f"{outcome:7}{time.perf_counter() - start:5.1f} s  {path.name}", flush=True)
    if done.returncode:
        print((done.stdout + done.stderr).decode(errors="replace"), flush=True)
    return not done.returncode


if __name__ == "__main__":
    everything = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.py")]
    paths = [Path(name).resolve() for name in sys.argv[1:]] or sorted(everything)
    sys.exit(sum(not passes(path) for path in paths) > 0)
