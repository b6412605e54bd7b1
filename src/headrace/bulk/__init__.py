"""The bulk protocol, with its client and its server."""
