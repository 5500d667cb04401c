"""Detectors find affine frames; refiners give them a shape or an orientation."""
