"""Many photographs at once: matching them all into a store, and searching it."""
