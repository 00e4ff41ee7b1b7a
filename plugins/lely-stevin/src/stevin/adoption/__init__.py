"""Objects that are already there: importing them, adopting their drift, rehearsing on them."""
