"""Resampling an image under a matrix or any other mapping."""
