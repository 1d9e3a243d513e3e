"""Named columns, and which of them are features. Parquet sources and the command line use it."""
