"""The benchmark suite. Run ``python -m benchmarks --help`` in a checkout."""
