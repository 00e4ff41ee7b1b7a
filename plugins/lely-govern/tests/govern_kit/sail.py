"""Sail, an engine that speaks Spark SQL, on loopback."""

import sys
from contextlib import contextmanager


@contextmanager
def sail():
    # pyspark takes a process without a main file, such as an xdist worker, for its own doctests.
    vars(sys.modules["__main__"]).setdefault("__file__", __file__)
    from pysail.spark import SparkConnectServer
    from pyspark.sql.connect.session import SparkSession

    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    spark = SparkSession.builder.remote("sc://{}:{}".format(*server.listening_address)).create()
    try:
        yield spark
    finally:
        spark.stop()
        server.stop()
