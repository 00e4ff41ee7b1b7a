"""databricks.yml, resolved for a target."""

import configparser
import os
import re
import subprocess
from pathlib import Path

import yaml


class Failure(Exception):
    pass


def rewritten(value, change):
    """The tree with `change` applied to each text."""
    if isinstance(value, dict):
        return {key: rewritten(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [rewritten(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def load(target, profile):
    """The config, with each variable's default for the target, and the host that it means."""
    if not Path("databricks.yml").exists():
        raise Failure("unable to locate bundle root: databricks.yml not found")
    config = yaml.load(Path("databricks.yml").read_bytes(), yaml.CSafeLoader)
    targets = config.pop("targets", {target: {}})
    if target not in targets:
        raise Failure(f"{target}: no such target")
    chosen = targets[target] or {}
    config["bundle"]["target"] = target
    root = f"/Workspace/Users/dev@example.com/.bundle/{config['bundle']['name']}/{target}"
    paths = {"root_path": root, "artifact_path": f"{root}/artifacts", "state_path": f"{root}/state"}
    config["bundle"]["git"] = _git(config["bundle"].get("git", {}))
    config["workspace"] = paths | config.get("workspace", {}) | chosen.get("workspace", {})
    for name, value in chosen.get("variables", {}).items():
        config["variables"][name]["default"] = value
    return config, _host(config["workspace"], profile)


def set_variables(config, pairs):
    declared = config.get("variables", {})
    if stray := [pair for pair in pairs if "=" not in pair or pair.split("=")[0] not in declared]:
        raise Failure(f"unexpected flag value for variable assignment: {stray[0]}")
    given = dict(pair.split("=", 1) for pair in pairs)
    for name, one in declared.items():
        one["value"] = given.get(name, os.environ.get(f"BUNDLE_VAR_{name}", one.get("default")))
        if one["value"] is None:
            raise Failure(f"no value assigned to required variable {name}")

    def variable(match):
        value = declared[match[1]]["value"]
        return value[match[2]] if match[2] else value

    def fill(text):
        text = re.sub(r"\$\{var\.(\w+)(?:\.(\w+))?\}", variable, text)
        git = config["bundle"]["git"]
        return re.sub(r"\$\{bundle\.git\.(\w+)\}", lambda match: git.get(match[1], ""), text)

    config["resources"] = rewritten(config.get("resources", {}), fill)


def _git(written):
    if not any((folder / ".git").exists() for folder in (Path.cwd(), *Path.cwd().parents)):
        return written
    commit, branch = (
        subprocess.check_output(["git", *args], text=True).strip()
        for args in (("rev-parse", "HEAD"), ("branch", "--show-current"))
    )
    return {"branch": branch, "actual_branch": branch, "commit": commit} | written


def _host(workspace, profile):
    profile = profile or os.environ.get("DATABRICKS_CONFIG_PROFILE") or workspace.get("profile")
    if not profile:
        return workspace.get("host") or os.environ.get("DATABRICKS_HOST")
    profiles = configparser.ConfigParser()
    profiles.read(os.environ["DATABRICKS_CONFIG_FILE"])
    return profiles.get(profile, "host", fallback=None)
