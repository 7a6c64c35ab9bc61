"""Users' datasets, read as a stream and written back without the clips that fail."""
