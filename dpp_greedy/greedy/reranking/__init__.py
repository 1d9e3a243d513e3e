"""Re-ranking: from a list of scored candidates to a problem, and two shortcuts past the driver."""
