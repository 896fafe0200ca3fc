"""Decoders: GeoTIFF through rasterio, other TIFF through tifffile, the rest through Pillow."""
