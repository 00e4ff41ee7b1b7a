"""Questions about a target: who can read a table, whether all is set up, how it behaves."""
