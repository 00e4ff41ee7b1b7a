"""Stand-ins and helpers that the tests of every distribution can import."""
