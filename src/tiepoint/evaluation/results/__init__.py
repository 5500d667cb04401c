"""An evaluation's figures, as tables and plots."""
