"""Vector arithmetic, compiled kernels and threads: what makes Python fast here."""
