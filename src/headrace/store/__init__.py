"""Stored documents and cached results, over one set of compressed, content-addressed blobs."""
