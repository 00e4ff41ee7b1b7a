"""Sail, an engine that speaks Spark SQL and needs no Java, on loopback."""

import atexit
import os
import sys
import warnings
from contextlib import contextmanager
from functools import cache
from unittest import mock


@cache
def session():
    """One for the whole process. It is started by the first test that has work for it."""
    # pyspark takes a process without a main file, such as an xdist worker, for its own doctests.
    vars(sys.modules["__main__"]).setdefault("__file__", __file__)
    quiet = {"RUST_LOG": "off", "GRPC_ENABLE_FORK_SUPPORT": "0"}
    with mock.patch.dict(os.environ, quiet), warnings.catch_warnings(action="ignore"):
        from pysail.spark import SparkConnectServer
        from pyspark.sql.connect.session import SparkSession

        server = SparkConnectServer("127.0.0.1", 0)
        server.start()
        spark = SparkSession("sc://{}:{}".format(*server.listening_address))
        spark.client.set_retry_policies([])  # or it calls a stopped server for ten minutes
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    atexit.register(server.stop)
    atexit.register(spark.stop)
    return spark


@contextmanager
def sail_reader():
    """Gives a function from a Delta table's folder to its rows."""
    yield lambda folder: session().read.format("delta").load(str(folder)).toArrow().to_pylist()
