"""Writes the generated pages of the docs: commands and steps, error codes, and signatures."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from error_codes import errors_page
from signatures import python_page

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "flags.md"


def output(program, *args):
    command = [Path(sys.executable).parent / program, *args]
    env = os.environ | {"COLUMNS": "100"}
    return subprocess.check_output(command, cwd=PAGE.parent, env=env, encoding="utf-8").strip()


def sections(*command):
    text = output(*command, "--help")
    below = re.findall(r"^  (\S+)", text.partition("\nCommands:\n")[2], re.M)
    with ThreadPoolExecutor(4) as pool:
        nested = [
            part
            for found in pool.map(lambda name: sections(*command, name), below)
            for part in found
        ]
    return nested or [f"### {' '.join(command)}\n\n```text\n{text}\n```"]


def reference():
    parts = [
        "# Steps, commands and flags",
        "Generated from the code, with every built-in plugin installed.",
        f"## Steps\n\n```text\n{output('lely', 'steps')}\n```",
        "## Commands",
        *sections("lely"),
        *sections("stevin"),
    ]
    return "\n\n".join(parts) + "\n"


PAGES = {
    PAGE: reference,
    PAGE.parent / "errors.md": errors_page,
    PAGE.parent / "python.md": python_page,
}

if __name__ == "__main__":
    for page, text in PAGES.items():
        page.write_text(text(), encoding="utf-8")
