"""One module for each format that a dataset can take. `recognise(path, hints)` gives a Dataset or None."""
