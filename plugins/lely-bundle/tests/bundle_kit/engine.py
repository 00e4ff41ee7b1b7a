"""Planning and applying. `state` is what was last deployed, and `live` what the workspace holds."""

import re
import time
from copy import deepcopy

from bundle_kit.config import rewritten

REFERENCE = re.compile(r"\$\{(resources\.\w+\.\w+)\.(\w+)\}")
CHILDREN = {"permissions": "object_id", "grants": "full_name"}
SEVERITY = ["skip", "resize", "update", "update_id", "recreate"]
ACTIONS = {
    ("schemas", "name"): "recreate",
    ("schemas", "catalog_name"): "recreate",
    ("pipelines", "storage"): "recreate",
    ("job_runs", "lifecycle.triggers.on_bundle_deploy"): "recreate",
    ("volumes", "name"): "update_id",
    ("clusters", "num_workers"): "resize",
}


def at(config, node):
    _, kind, key, *_ = node.split(".")
    return config["resources"].get(kind, {}).get(key, {})


def summary(config, state, host):
    config = deepcopy(config)
    for group in config["resources"].values():
        for resource in group.values():
            resource["modified_status"] = "created"
    for node, deployed in state["nodes"].items():
        _, kind, key, *child = node.split(".")
        if not child:
            group = config["resources"].setdefault(kind, {})
            resource = group.setdefault(key, {"modified_status": "deleted"})
            resource |= {"id": deployed["id"], "url": f"{host}/{kind}/{deployed['id']}?w=1"}
            if resource["modified_status"] == "created":
                del resource["modified_status"]
    if secrets := config["resources"].get("secrets"):
        for holder in (*secrets.values(), *config.get("variables", {}).values()):
            holder["value"] = "[redacted]"
    return config


def build(config):
    """Each node as it should be, and the libraries to upload."""
    dynamic = any(one.get("dynamic_version") for one in config.get("artifacts", {}).values())
    stamp, libraries, wanted = time.time_ns(), set(), {}

    def uploaded(text):
        if not re.fullmatch(r"[^/].*\.(whl|jar)", text):
            return text
        name = text.rpartition("/")[2].replace("-py3", f"+{stamp}-py3" if dynamic else "-py3")
        libraries.add(path := f"{config['workspace']['artifact_path']}/.internal/{name}")
        return path

    for kind, group in rewritten(config["resources"], uploaded).items():
        for key, value in group.items():
            wanted[node := f"resources.{kind}.{key}"] = value
            if value.pop("lifecycle", {}).get("triggers"):
                value["lifecycle"] = {"triggers": {"on_bundle_deploy": f"fingerprint-{stamp}"}}
            if value.get("permissions") == []:  # the same as none, unlike empty grants
                del value["permissions"]
            for child in CHILDREN.keys() & value.keys():
                parent = {CHILDREN[child]: f"${{{node}.id}}"}
                wanted[f"{node}.{child}"] = parent | {"__embed__": value.pop(child)}
    return wanted, sorted(libraries)


def flat(value, path=""):
    if isinstance(value, dict):
        parts = {f"{path}.{key}".lstrip("."): item for key, item in value.items()}
    elif path == "tasks":
        parts = {f"tasks[task_key='{task['task_key']}']": task for task in value}
    elif path == "__embed__":
        who = ((k, v, one) for one in value for k, v in one.items() if k.endswith(("name", "pal")))
        return {f"[{key}='{name}']": one for key, name, one in who}
    else:
        return {path: value}
    return {key: leaf for at, item in parts.items() for key, leaf in flat(item, at).items()}


def resolved(value, known):
    """References filled in from `known`. An unknown job id reads 0, as it is a number."""

    def fill(text):
        return REFERENCE.sub(lambda ref: known.get(ref[1], {}).get(ref[2], ref[0]), text)

    value = rewritten(value, fill)
    pending = {path: v for path, v in flat(value).items() if REFERENCE.fullmatch(str(v))}
    return value, pending


def plan(wanted, state, live):
    entries, known = {}, {}
    for node, written in wanted.items():
        value, pending = resolved(written, known)
        deployed = state["nodes"].get(node)
        remote = live.get(f"{node}#{deployed['id']}") if deployed else None
        entry = {"action": "create", "new_state": {"value": value, "vars": pending}}
        entry["depends_on"] = [{"node": ref[0]} for ref in REFERENCE.findall(str(written))]
        if deployed:
            entry["changes"] = _changes(node, deployed["value"], value, remote, pending)
        if remote is not None:
            actions = (change["action"] for change in entry["changes"].values())
            entry["action"] = max(actions, key=SEVERITY.index)
            entry["remote_state"] = {**remote, "read_at": time.time_ns()}
        if entry["action"] == "skip":
            del entry["new_state"]
        keeps_id = entry["action"] in ("skip", "update", "resize")
        known[node] = value | ({"id": deployed["id"]} if keeps_id else {})
        entries[node] = entry
    for node in state["nodes"].keys() - wanted.keys():
        remote = live.get(f"{node}#{state['nodes'][node]['id']}")
        found = {"gone": True} if remote is None else {"remote_state": remote}
        entries[node] = {"action": "delete", **found}
    return entries


def _changes(node, old, new, remote, pending):
    kind, exists = node.split(".")[1], remote is not None
    sides = {"old": flat(old), "new": flat(new), "remote": flat(remote or {})}
    sides["new"] |= {path: 0 for path in pending if path.endswith("job_id")}
    changes = {"timeout_seconds": {"action": "skip", "reason": "empty", "remote": 0}}
    for path in {path for side in sides.values() for path in side}:
        change = {name: side[path] for name, side in sides.items() if path in side}
        if change.get("new") != change.get("remote" if exists else "old"):
            changes[path] = {"action": ACTIONS.get((kind, path), "update"), **change}
    return changes


def redacted(entries):
    for node, entry in entries.items():
        if node.startswith("resources.secrets."):
            for holder in (entry.get("new_state", {}).get("value"), entry.get("remote_state")):
                (holder or {}).update(value="[redacted]")
            if change := entry.get("changes", {}).get("value"):
                change.update(old="", new="[redacted]", remote="[redacted]")
    return entries


def apply(entries, state, live, direct):
    nodes = state["nodes"]
    known = {node: {"id": deployed["id"]} for node, deployed in nodes.items()}
    for node, entry in entries.items():
        if entry["action"] == "skip":
            continue
        before = nodes.pop(node, {}).get("id")
        parent, _, child = node.rpartition(".")
        parent_stays = entries.get(parent, {}).get("action") != "delete"
        if entry["action"] == "delete" and child in CHILDREN and parent_stays and direct:
            continue  # the direct engine only forgets grants and permissions
        live.pop(f"{node}#{before}", None)
        if entry["action"] != "delete":
            value = resolved(entry["new_state"]["value"], known)[0]
            name = ".".join(value[k] for k in ("catalog_name", "schema_name", "name") if k in value)
            fresh = name if "catalog_name" in value else str(time.time_ns())
            known[node] = {"id": before if entry["action"] in ("update", "resize") else fresh}
            nodes[node] = known[node] | {"value": value}
            live[f"{node}#{nodes[node]['id']}"] = value
