"""The robustness suite: a default fit is no worse than its plain alternative.

A cell is a data set (`sets.SETS`), a kind of label (`labels.LABELS`) and a change
(`changes.CHANGES`). A new channel or option joins by one line in its table. Each line says which
traits it needs of the others, and `cells` pairs them. ``python -m benchmarks.robustness --help``
runs chosen cells.
"""
