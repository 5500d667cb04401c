"""The weights of networks: their files, and where checkpoints are found."""
