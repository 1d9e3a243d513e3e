"""What all three packages use. Nothing here concerns set functions."""
