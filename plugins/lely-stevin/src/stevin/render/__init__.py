"""A plan as lines for a terminal, and as Markdown, HTML and JSON."""
