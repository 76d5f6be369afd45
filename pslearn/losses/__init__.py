"""The losses, as data that any structure can evaluate."""
