"""Matchers pair descriptors; filters and refinement improve the pairs."""
