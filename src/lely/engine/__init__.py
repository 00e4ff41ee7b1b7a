"""The walk over the steps: planning, approval and running, and the files that record them."""
