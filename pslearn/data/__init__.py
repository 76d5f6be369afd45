"""Packed examples: what the kernels read."""
