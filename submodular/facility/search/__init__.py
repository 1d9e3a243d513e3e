"""The search behind `cover`, for more rows than a matrix of similarities could hold."""
