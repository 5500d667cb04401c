"""The options of a run, and the keys that stand for them in a store."""
