"""Measuring methods against ground truth."""
