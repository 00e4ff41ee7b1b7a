"""The page of error codes. The codes come from the source, and their meanings from here."""

import ast
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent

GROUPS = {
    "Your input or your machine": {
        "usage": "The command line asks for something that makes no sense for this project.",
        "config": "A config or a spec says something that cannot be used.",
        "no-project": "There is no `stevin.yml` here or in a folder above.",
        "selection": "No spec matches a `--select`.",
        "plugin": "A plugin is not installed, cannot be imported, or needs another lely.",
        "missing-extra": "The target needs a package that is not installed.",
        "file": "A file or a folder cannot be read or written.",
        "git": "git cannot read the repository, or does not have the commit.",
    },
    "A service": {
        "sign-in": "There are no credentials, or the workspace does not accept them.",
        "http": "A request failed.",
        "store": "A bucket cannot be read or written.",
        "state": "A state or a record of runs cannot be read, or would be lost with the runner.",
        "ci": "The CI system's API cannot be used, for example because there is no token.",
        "backend": "A read or a write of a table failed.",
    },
    "A step or an extension": {
        "failed": "It failed, for the reason in the message.",
        "program": "A program is missing, or exited with an error.",
        "timeout": "It did not finish in time.",
        "not-there-yet": "The specs need something that another step or tool has yet to make.",
        "rows-at-risk": "Some rows would not come through a change.",
        "contract": "It breaks one of lely's rules for steps and extensions.",
        "bug": "Its code raised an exception. `--debug` shows the traceback.",
        "extension": "The step did its work, and then an extension failed.",
    },
    "A refusal": {
        "no-consent": "The question was answered with no, or there was no terminal and no `--yes`.",
        "declined": "The same, from the `stevin` command.",
        "destructive": "A destructive change has no consent. Give it with `--allow`.",
        "blocked": "A step or a policy blocks the plan. No flag overrides that.",
        "protected": "The target is protected, so it is not destroyed.",
        "locked": "Another run is changing the target, or this run has lost its lock.",
        "waiting": "A step was waiting, so nobody has reviewed its changes.",
        "fork": "The job's code is a fork's, or of unknown origin.",
        "superseded": "A later commit has changed the project, or lely cannot tell if one has.",
        "not-reviewed": "`--reviewed` found no plan that a pull request showed.",
        "written-since": "A table cannot be rolled back, because it has changed since the run.",
        "refused": "Any other refusal.",
    },
    "A saved plan": {
        "plan-file": "The file is not a plan that this lely can read.",
        "wrong-plan": "The plan is for another command, project or target.",
        "wrong-host": "The credentials reach another workspace than the plan's or the target's.",
        "stale-plan": "Something has changed since the plan was made. Plan again.",
    },
    "lely itself": {
        "interrupted": "A signal stopped the run.",
        "internal": "This is a fault in lely. Please report it, with what `--debug` prints.",
    },
}
MEANINGS = {code: meaning for group in GROUPS.values() for code, meaning in group.items()}


def codes_in_source():
    files = [*REPOSITORY.glob("src/**/*.py"), *REPOSITORY.glob("plugins/*/src/**/*.py")]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    values = (value for node in nodes for value in _code_values(node))
    return {value.value for value in values if isinstance(value, ast.Constant)}


def _code_values(node):
    if isinstance(node, ast.Call):
        yield from (keyword.value for keyword in node.keywords if keyword.arg == "code")
        if ast.unparse(node.func) == "Problem":
            yield from node.args[:1]
    elif isinstance(node, ast.ClassDef):
        assignments = (line for line in node.body if isinstance(line, ast.Assign))
        yield from (one.value for one in assignments if ast.unparse(one.targets[0]) == "code")


def errors_page():
    from stevin.model.risks import CODES

    parts = [
        "# Error and risk codes",
        "This page is generated. Under `-f json`, and in a result, each error has one of these "
        "codes.\nIn Python it is the `code` of a `LelyError`. The codes are stable, and the "
        "messages are not.",
    ]
    for title, group in GROUPS.items():
        rows = [f"| `{code}` | {meaning} |" for code, meaning in group.items()]
        parts += [f"## {title}", "\n".join(["| Code | Meaning |", "|---|---|", *rows])]
    rows = [f"| `{name}` | {code.risk} | {code.meaning} |" for name, code in CODES.items()]
    parts += [
        "## Risks of a change to a table",
        "A `stevin` plan gives the reasons for each risk. A destructive one needs consent.",
        "\n".join(["| Code | Risk | Meaning |", "|---|---|---|", *rows]),
    ]
    return "\n\n".join(parts) + "\n"
