"""Stitching, after Brown and Lowe, "Automatic panoramic image stitching using invariant features", 2007.

`stitch` runs the steps in order. `overlaps` finds the tie points, among the pairs that `shortlist` names.
`motion` picks a model, which `adjustment` fits, and `straightening` and `canvas` turn into a `layout`.
On coarse `layers`, `exposure`, `seams` and `blending` decide what `rendering` draws at full size.
"""
