"""The hardware and software that a result was measured on."""

import os
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

_PACKAGES = """numpy scipy scikit-learn python-crfsuite numba torch pytorch-crf pytorch-partial-crf
    PyMaxflow gco-wrapper scikit-image distributed transformers""".split()  # noqa: SIM905


def describe() -> dict[str, Any]:
    cpu, flags = platform.processor() or platform.machine(), []
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            key, _, value = (part.strip() for part in line.partition(":"))
            if key == "model name":
                cpu = value
            elif key in ("flags", "Features"):
                flags = value.split()
    versions = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    units = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    return {
        "cpu": cpu,
        "cores": os.cpu_count(),
        "vectors": next((name for flag, name in units.items() if flag in flags), None),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "versions": versions,
    }
