"""Databricks bundles as steps of a lely plan."""

from lely_bundle.run import BundleRun
from lely_bundle.step import Bundle

__all__ = ["Bundle", "BundleRun"]
