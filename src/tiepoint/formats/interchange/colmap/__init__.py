"""COLMAP's databases and models. It counts stored pixels, with the centre of the first at (0.5, 0.5)."""
