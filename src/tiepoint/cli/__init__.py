"""The `tiepoint` command: one file a subcommand."""
