"""The vocabulary: protocols, entries, the agent interfaces and run records."""
