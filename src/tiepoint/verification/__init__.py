"""From putative matches to a verified geometry: filters, refinement, checks and guided matching."""
