"""Catalogs, roles, classification and masking as a step of a lely plan."""
