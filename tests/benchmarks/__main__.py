"""Times lely beside its peers: `python tests/benchmarks [WORD...]` runs the cases that match."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
sys.path += [str(HERE.parent), *map(str, HERE.parent.parent.glob("plugins/*/tests"))]

harness = importlib.import_module("harness")
for module in sorted(HERE.glob("cases_*.py")):
    importlib.import_module(module.stem)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("words", nargs="*", help="run the cases whose name has one of these")
parser.add_argument("--runs", type=int, help="timed runs of each command")
arguments = parser.parse_args()

print(harness.HEADER, flush=True)
for case in harness.CASES:
    if not arguments.words or any(word in case.name for word in arguments.words):
        with tempfile.TemporaryDirectory() as folder:
            print(harness.measure(case, Path(folder), arguments.runs or case.runs), flush=True)
