"""File formats. Each says how surely a file is its own, and turns it into rows or records."""
