"""What `match` tries when the plain features prove too little."""
