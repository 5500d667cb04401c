"""Rendering: exposure, seams and blending, block by block."""
