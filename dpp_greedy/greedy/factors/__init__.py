"""The three forms in which log det takes the picks out of an item's variance."""
