"""Pairwise registration: which images overlap, and their tie points."""
