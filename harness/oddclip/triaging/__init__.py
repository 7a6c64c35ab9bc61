"""From a crash log to what it means, and on to a case that reproduces it."""
