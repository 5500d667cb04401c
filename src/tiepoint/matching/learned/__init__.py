"""Matchers that are networks, and the sparse graph that they run on."""
