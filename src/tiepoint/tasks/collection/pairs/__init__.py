"""Choosing, matching and verifying pairs of images."""
