"""The workers' half: fetch a document, run the steps, make records. Nothing here writes the
ledger or an output."""
