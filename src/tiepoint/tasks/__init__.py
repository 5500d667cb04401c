"""Whole jobs built on matching: aligning, rectifying and stitching images."""
