"""Other tools' files and types: COLMAP, hloc, Hugin, kornia, OpenCV and the Brown patches."""
