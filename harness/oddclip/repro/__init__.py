"""A folder for a toolkit's maintainers, which shows a failure without oddclip."""
