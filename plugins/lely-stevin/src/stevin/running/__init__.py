"""Carrying a plan out, and undoing a run."""
