"""Tables, figures and a page from run records, and the checks of a submission. See docs/leaderboard.md."""
