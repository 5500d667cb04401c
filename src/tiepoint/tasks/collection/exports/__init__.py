"""A store's collection in the files of other tools."""
