"""A search for failures over all that a batch can be, steered by what the step does."""
