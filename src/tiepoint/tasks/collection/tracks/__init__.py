"""Tracks: the points of several images that show one point of the scene."""
