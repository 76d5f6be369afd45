"""The fresh process of one run: read a call from a file, and leave its result there."""

import json
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import _memory

if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    call = json.loads(exchange.read_text("utf-8"))
    result = getattr(import_module(call["module"]), call["name"])(**call["arguments"])
    result = {"peak_mib": _memory.peak(), **result}
    exchange.write_text(json.dumps(result, default=lambda array: array.tolist()), "utf-8")
