"""The `stevin` command."""
