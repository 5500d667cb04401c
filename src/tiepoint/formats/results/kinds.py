"""The extensions of files that hold features. Oxford files are named after their detector."""

FEATURE_SUFFIXES = (
    ".npz",
    ".key",
    ".oxford",
    ".haraff",
    ".hesaff",
    ".harlap",
    ".heslap",
    ".mser",
    ".ibr",
    ".ebr",
)
