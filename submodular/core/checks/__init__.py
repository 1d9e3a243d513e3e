"""Take the caller's arguments in, or say what is wrong with them."""
