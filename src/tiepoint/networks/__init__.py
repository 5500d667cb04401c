"""Trained networks. `model` loads them; those of `architectures` need the `torch` extra."""
