"""One module for each form that a data set can take. `recognise(path, hints)` gives a Dataset or None."""
