"""The Delta protocol on a store: the log, and the Parquet files that it lists.

`deltalake` cannot commit an arbitrary definition, read chosen files or try a commit again with more
files, and a migration beside other writers needs all three. The tests hold this package to
`deltalake` and to Spark.
"""
