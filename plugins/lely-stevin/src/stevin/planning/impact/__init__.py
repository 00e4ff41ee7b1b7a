"""What a change does to whatever reads the changed object. Pure, and it loads sqlglot late."""
