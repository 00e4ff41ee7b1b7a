"""The back end for any Spark Connect server that has Delta."""
