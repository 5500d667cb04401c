"""Matchers: from two sets of descriptors to putative matches."""
