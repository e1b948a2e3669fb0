"""Read recordings and model files, and write exports."""
