"""Exact nearest-neighbour search: `neighbours.py` is its entry."""
