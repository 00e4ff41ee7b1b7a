"""The tests that every back end takes, on a lakehouse in a bucket."""

import inspect
from importlib import import_module

import pytest

from stevin.backends.lakehouse import refusals

pytestmark = pytest.mark.servers
#: Its spec names a bucket that is not ours, and a lakehouse in a bucket would go there.
LEFT_OUT = {"test_catalogs_locations_and_collations"}

for module in ("test_language", "test_no_silent_damage", "test_interruptions", "test_copies"):
    for name, member in vars(import_module(module)).items():
        is_test = name.startswith("test_") and name not in LEFT_OUT
        if is_test and "site" in inspect.signature(member).parameters:
            globals()[name] = member


@pytest.fixture
def site(bucket, monkeypatch):
    """These specs have masks and grants. `test_buckets.py` shows that a bucket refuses them."""
    monkeypatch.setattr(refusals, "_protection", lambda operation: None)
    return bucket
