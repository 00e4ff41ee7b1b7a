"""Where plans are carried out. `protocol` is all that the rest knows of them."""
