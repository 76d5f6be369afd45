"""How the parts of an example hang together."""
