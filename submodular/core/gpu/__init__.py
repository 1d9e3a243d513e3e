"""What every GPU solver stands on. CuPy is imported on use."""
