"""A plan as lely's changes, and as a report for stevin's own commands."""
