"""TIFF, with the dialects of GDAL, ImageJ, OME and Micro-Manager."""
