"""The products and the passes of `cover`, on a GPU."""
