"""What `oddclip init` makes of a project: its training command, found by reading and never by running."""
