"""From specs and a snapshot to a plan. Nothing here does I/O."""
