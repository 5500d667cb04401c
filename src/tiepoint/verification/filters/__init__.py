"""Filters drop putative matches before any model is fitted."""
