"""The page of signatures, from the source of the modules that a plugin or a script may import."""

import ast
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src"
MODULES = """
api model step context hookspecs errors process databricks testing
toolkit.ci toolkit.ci_run toolkit.commands toolkit.documents toolkit.files toolkit.flags
toolkit.github toolkit.http toolkit.lease toolkit.locks toolkit.masking toolkit.page toolkit.state
toolkit.stopping toolkit.stores toolkit.targets toolkit.terminal toolkit.text toolkit.threads
"""


def parsed(module):
    path = SOURCE.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(file.read_bytes())


def is_public(name):
    return not name.startswith("_") or name == "__init__"


def definitions(module):
    """Its own, and those that it imports to list them in `__all__`."""
    body = parsed(module).body
    lists = [n.value for n in body if isinstance(n, ast.Assign) and "__all__" in ast.unparse(n)]
    exported = ast.literal_eval(lists[0]) if lists else ()
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and is_public(node.name):
            yield node
        elif isinstance(node, ast.ImportFrom):
            names = {alias.name for alias in node.names if alias.name in exported}
            if names and node.module.removeprefix("lely.") not in MODULES.split():
                yield from (one for one in definitions(node.module) if one.name in names)


def outline(node):
    """The definition with its docstring, fields and public methods, and no code."""
    kept = node.body[:1] if ast.get_docstring(node) else []
    for member in node.body if isinstance(node, ast.ClassDef) else ():
        if isinstance(member, ast.FunctionDef) and is_public(member.name):
            kept.append(outline(member))
        elif isinstance(member, ast.AnnAssign) and ast.unparse(member.target)[:2] != "__":
            name = ast.unparse(member.target)
            kept += [member] if name == "_" or is_public(name) else []
    node.body = kept or [ast.Expr(ast.Constant(...))]
    return node


def python_page():
    parts = [
        "# Python reference",
        "This page is generated from the source. [The step contract](steps.md) and "
        "[Hooks](hooks.md) explain\nhow these fit together.",
    ]
    for name in MODULES.split():
        module = f"lely.{name}"
        stubs = "\n".join(ast.unparse(outline(node)) for node in definitions(module))
        command = [
            sys.executable,
            "-m",
            "ruff",
            "format",
            "--stdin-filename=stubs.py",
            "--line-length=100",
        ]
        code = subprocess.check_output(command, input=stubs, encoding="utf-8")
        parts += [f"## {module}", ast.get_docstring(parsed(module)), f"```python\n{code}```"]
    return "\n\n".join(filter(None, parts)) + "\n"
