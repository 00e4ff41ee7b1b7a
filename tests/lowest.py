"""Installs each runtime requirement of each distribution at the lowest version that it allows."""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

REPOSITORY = Path(__file__).parent.parent

least = {}
for file in (REPOSITORY / "pyproject.toml", *REPOSITORY.glob("plugins/*/pyproject.toml")):
    project = tomllib.loads(file.read_text(encoding="utf-8"))["project"]
    for needs in map(Requirement, project["dependencies"]):
        if not needs.name.startswith("lely"):
            (bound,) = [Version(it.version) for it in needs.specifier if it.operator == ">="]
            name = needs.name.lower()
            least[name] = max(bound, least.get(name, bound))
pins = [f"{name}=={version}" for name, version in least.items()]
subprocess.run(
    [sys.executable, "-m", "uv", "pip", "install", "-p", sys.executable, *pins], check=True
)
