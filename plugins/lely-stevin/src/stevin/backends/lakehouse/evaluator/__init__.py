"""Spark SQL expressions, evaluated in Python as Spark does in ANSI mode and UTC.

Whatever is not known to give Spark's result raises `Unsupported`, before any row is read.
"""
