"""The reference rules, one to a file."""
