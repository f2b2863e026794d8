"""The vocabulary: protocols, entries, the agent interfaces and run records."""

CHECKPOINT_SECONDS = 60.0  # here, so that the command can show it without loading the runner
