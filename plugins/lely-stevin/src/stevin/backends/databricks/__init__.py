"""Unity Catalog, through a SQL warehouse and the REST API."""
