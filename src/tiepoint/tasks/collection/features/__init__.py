"""From a collection's files to their features."""
