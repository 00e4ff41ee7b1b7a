"""Plan and apply for Delta tables. The library is `stevin.api` and `stevin.model`."""

__version__ = "1.1.0"
