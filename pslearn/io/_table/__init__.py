"""The one reader of tables, be they CoNLL columns, CSV, a sheet or Parquet.

A format cuts its file into rows of text cells. From the first of them, `TableLayout` finds the
titles, the header and the width, and `Columns` the words, labels and ids. `read_table` then gathers
the rows into sentences. Regular rows pass through as runs, a list for each column.
"""
