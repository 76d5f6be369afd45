"""Viterbi beside Numba, and each kernel against this machine's limits."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Missing, Row, Table, best_time, job

LENGTH = 25
N_LABELS = [9, 23, 45]


def textbook(unary, transitions, labels):
    n_labels = unary.shape[1]
    best = np.empty((LENGTH, n_labels), unary.dtype)
    back = np.empty((LENGTH, n_labels), np.int32)
    for start in range(0, len(unary), LENGTH):
        best[0] = unary[start]
        for t in range(1, LENGTH):
            for j in range(n_labels):
                top, source = best[t - 1, 0] + transitions[0, j], 0
                for i in range(1, n_labels):
                    score = best[t - 1, i] + transitions[i, j]
                    if score > top:
                        top, source = score, i
                best[t, j], back[t, j] = top + unary[start + t, j], source
        label = np.argmax(best[-1])
        for t in range(LENGTH - 1, -1, -1):
            labels[start + t] = label
            label = back[t, label]
    return labels


def decoding_times(side, n_tokens):
    """Nanoseconds per token, and a sample of the labels, by precision and number of labels."""
    if side == "numba":
        from numba import njit

        compiled = njit(textbook)

        def decode(unary, transitions, lengths):
            return compiled(unary, transitions, np.empty(len(unary), np.int32))
    else:
        from pslearn.inference import viterbi as decode

    found, lengths = {}, np.full(n_tokens // LENGTH, LENGTH)
    for dtype in ("float32", "float64"):
        for k in N_LABELS:
            rng = np.random.default_rng(k)
            scores = rng.standard_normal((n_tokens, k), dtype), rng.standard_normal((k, k), dtype)
            seconds = best_time(lambda scores=scores: decode(*scores, lengths), 7)
            found[f"{dtype} {k}"] = 1e9 * seconds / n_tokens
            found[f"{dtype} {k} labels"] = decode(*scores, lengths)[:1000].tolist()
    return found


@job("Kernels", "Viterbi", timing=True)
def viterbi(bench):
    """`pslearn.inference.viterbi`, its input checks included, beside the textbook loop with
    back-pointers, compiled by Numba. Both decode 100,000 tokens of random scores in sequences of
    25, and must give the same labels. The best of seven calls."""
    n_tokens = 1000 if bench.quick else 100_000
    ours = bench.run(decoding_times, side="pslearn", n_tokens=n_tokens)
    peer = bench.run(decoding_times, side="numba", n_tokens=n_tokens, peer="numba")
    for dtype in ("float32", "float64"):
        for k in N_LABELS:
            key = f"{dtype} {k}"
            if peer[f"{key} labels"] not in (None, ours[f"{key} labels"]):
                raise RuntimeError(f"The two decoders disagree at {key}.")
            yield Row(f"{k} labels, {dtype}", ours[key], {"Numba": peer[key]}, "ns/token")


def pytest_cases(quick):
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        options = [f"--benchmark-json={results}", f"--benchmark-max-time={0.01 if quick else 0.4}"]
        command = [sys.executable, "-m", "pytest", "benchmarks/kernel_cases.py", "-q", *options]
        subprocess.run([*command, "--benchmark-quiet"], check=True)
        cases = json.loads(results.read_text("utf-8"))["benchmarks"]
    return {"cases": [{**case["extra_info"], "seconds": case["stats"]["min"]} for case in cases]}


@job("Kernels", "Each vector path, and the machine's limits", timing=True)
def kernels(bench):
    """Nanoseconds per token in float32, the best of pytest-benchmark's rounds, on every path that
    the CPU has. The arithmetic limit is the rate of multiply-adds in BLAS's matrix product;
    Viterbi's add and maximum count as one. The memory limit is the rate at which BLAS reads, in
    order, a table as large as the weights. Both count useful work only, so padding to the vector
    width, exponentials and the way back along the path are part of the distance."""
    result = bench.run(pytest_cases, quick=bench.quick, needs="pytest_benchmark")
    if isinstance(result, Missing):
        yield Row("Kernels (needs pytest-benchmark)", None)
        return
    rates = {c["limit"]: c[c["limit"]] / c["seconds"] for c in result["cases"] if "limit" in c}
    by_kernel = {}
    for case in result["cases"]:
        if "kernel" in case:
            by_kernel.setdefault(case["kernel"], []).append(case)
    rows = []
    for name, cases in by_kernel.items():
        work = "bytes" if "bytes" in cases[0] else "pairs"
        times = [1e9 * case["seconds"] / case["tokens"] for case in cases]
        limit = 1e9 * cases[0][work] / rates[work] / cases[0]["tokens"]
        bound = "memory" if work == "bytes" else "arithmetic"
        rows.append([name, *times, limit, bound, f"{min(times) / limit:.1f}×"])
    paths = [case["path"] for case in cases]
    yield Table(["Kernel", *paths, "Limit", "Set by", "Best path over limit"], rows)
    yield Table(
        ["Limit", "Measured"],
        [
            ["Arithmetic", f"{rates['pairs'] / 1e9:.1f} billion multiply-adds/s"],
            ["Memory", f"{rates['bytes'] / 1e9:.1f} GB/s"],
        ],
    )
