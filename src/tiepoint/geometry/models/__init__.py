"""What the robust loop can fit: one file for each family of models."""
