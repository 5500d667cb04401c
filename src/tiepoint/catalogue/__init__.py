"""Every method as one entry. Listing the entries imports none of their code."""
