"""`Session`: all that oddclip does, for Python, the command line and pytest alike."""
