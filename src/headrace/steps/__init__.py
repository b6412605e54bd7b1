"""Steps: what happens to a document on its way."""
