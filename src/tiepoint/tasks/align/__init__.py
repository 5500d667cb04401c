"""Putting images onto the pixel grid of a reference."""
