"""The limits within which one clip trains: measured, and then verified on fresh points."""
