"""Follows a page of the docs as a reader would.

A block whose first line is a comment with a path is saved as that file. An `sh` block is run line
by line, and a line may end in `# exits with N`. Each line of a `text` block must be among the
lines that the last command printed. A `diff` block edits the file that its first line names.
"""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)
FILE_NAME = re.compile(r"(?:#|--) (\S+\.\w+)\n")


def follow(page, project):
    printed = ""
    for language, text in BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
        named = FILE_NAME.match(text)
        if language == "sh":
            for line in text.splitlines():
                code = re.search(r"# exits with (\d+)", line)
                ran = project.run("sh", "-c", line, code=int(code[1]) if code else 0)
                printed = ran.out + ran.err
        elif language == "text":
            lines = {line.strip() for line in printed.splitlines()}
            missing = [line for line in text.splitlines() if line.strip() not in {"", *lines}]
            assert not missing, f"{page} shows {missing}, and the command printed:\n{printed}"
        elif named and language == "diff":
            lines = text.splitlines(keepends=True)[1:]
            old, new = ("".join(x[1:] for x in lines if x[0] != sign) for sign in "+-")
            project.edit(named[1], old, new)
        elif named:
            project.write(named[1], text[named.end() :])
