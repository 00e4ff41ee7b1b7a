"""A stand-in for the Databricks CLI, and the means to set it up and look into its workspace."""
