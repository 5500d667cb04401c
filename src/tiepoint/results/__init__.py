"""Saving, loading and showing the result of any task."""
