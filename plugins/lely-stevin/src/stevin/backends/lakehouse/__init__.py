"""Real Delta tables in a folder, with no account, JVM or server."""
