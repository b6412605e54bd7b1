"""One module for each server. Its `serve()` is a context manager that yields it running."""
