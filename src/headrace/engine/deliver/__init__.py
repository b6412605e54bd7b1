"""Getting records into an output so that the ledger is never ahead of it."""
