"""The built-in authorities, which say what principals a person has."""
