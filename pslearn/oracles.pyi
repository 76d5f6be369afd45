"""C functions only: see oracles.pxd."""
