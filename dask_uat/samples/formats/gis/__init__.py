"""What GDAL reads: features and spreadsheets through pyogrio, and rasters through rasterio."""
