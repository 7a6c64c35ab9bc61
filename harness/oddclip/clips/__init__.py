"""Clips: descriptions of odd audio, and the files that they become."""
