"""Reading and writing images, rasters and tables."""
