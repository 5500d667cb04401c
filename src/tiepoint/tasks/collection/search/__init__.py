"""Searching a store for an object or a place."""
