"""DDL to the model: that in SQL specs, and what SHOW CREATE TABLE prints.

`splitting` cuts a file into statements, `create` and `amendments` read one, and `scripts` folds
them into objects. Expressions, queries and bodies are kept as they were typed.
"""
