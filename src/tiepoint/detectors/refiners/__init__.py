"""Refiners, which give frames an affine shape or an orientation."""
