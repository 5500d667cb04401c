"""Cameras and points from photographs."""
