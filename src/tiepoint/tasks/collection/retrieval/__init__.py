"""Image retrieval: which photographs look alike."""
