"""A stand-in for the Fabric API, and ways to write items for it."""
