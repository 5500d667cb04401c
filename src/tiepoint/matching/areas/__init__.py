"""Area-based matching: blocks of oriented gradients, compared by correlation."""
