"""The SQL language, with no I/O: the DDL reader, expressions, conversions and dialects."""
