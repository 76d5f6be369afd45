"""Print the times of the named groups, or of all: ours and the baseline's, small then large."""

import sys

from benchmarks.calls.timing import GROUPS, timed_group

if unknown := set(sys.argv[1:]) - GROUPS.keys():
    sys.exit(f"There is no group {min(unknown)}. Name some of: {', '.join(GROUPS)}")
for name in sys.argv[1:] or GROUPS:
    print(f"{name}: {GROUPS[name][2]:,} and {GROUPS[name][3]:,} {GROUPS[name][1]}")
    for call, baseline, *times in timed_group(name)["calls"]:
        pairs = zip(times[::2], times[1::2], strict=True)
        figures = "".join(f"{1e3 * a:10.2f} ms {a / b:7.2f}x" for a, b in pairs)
        print(f"  {call:44}{figures}  {baseline}", flush=True)
