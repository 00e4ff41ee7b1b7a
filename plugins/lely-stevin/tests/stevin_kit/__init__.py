"""Helpers and stand-ins for the tests of stevin, and of plugins that build on it."""
