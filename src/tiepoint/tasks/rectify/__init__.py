"""Flattening a plane, and bringing the rows of a stereo pair into line."""
