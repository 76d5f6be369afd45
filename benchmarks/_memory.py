"""This process's resident memory, in MiB.

Linux lets a process restart its high-water mark. Elsewhere the peak is that of the whole
process so far, so a block's share of it is an upper bound.
"""

import sys
from pathlib import Path

_STATUS = Path("/proc/self/status")
_earlier_peak = 0.0


def _status(key: str) -> float:
    line = next(line for line in _STATUS.read_text().splitlines() if line.startswith(key))
    return int(line.split()[1]) / 1024


def recent_peak() -> float:
    """The peak since `restart_peak`."""
    if sys.platform == "linux":
        return _status("VmHWM")
    elif sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 2**20
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def peak() -> float:
    """The peak since the process began."""
    return max(_earlier_peak, recent_peak())


def restart_peak() -> float:
    """Start a new peak, and return the memory in use now."""
    global _earlier_peak
    _earlier_peak = peak()
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")
        return _status("VmRSS")
    else:
        import psutil

        return psutil.Process().memory_info().rss / 2**20
