"""Descriptors turn each frame into a vector."""
