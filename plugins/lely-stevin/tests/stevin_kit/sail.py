"""Sail, as a second reader of the Delta tables that the local back end writes."""

import sys
from contextlib import contextmanager


@contextmanager
def sail_reader():
    """Gives a function from a table's folder to its rows."""
    # pyspark takes a process without a main file, such as an xdist worker, for its own doctests.
    vars(sys.modules["__main__"]).setdefault("__file__", __file__)
    from pysail.spark import SparkConnectServer
    from pyspark.sql.connect.session import SparkSession

    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    spark = SparkSession.builder.remote("sc://{}:{}".format(*server.listening_address)).create()
    try:
        yield lambda folder: spark.read.format("delta").load(str(folder)).toArrow().to_pylist()
    finally:
        spark.stop()
        server.stop()
