"""Gathers what the comparison needs: the rewritten source, the workspace and the state."""

from collections.abc import Sequence

from msgspec.structs import replace

from lely.toolkit.threads import each
from lely_fabric import kinds
from lely_fabric.model import LiveItem, SourceItem
from lely_fabric.pairing import Records, departed, paired
from lely_fabric.parts import REPORT_LINK, Parts, model_of, text_of
from lely_fabric.service import WORKERS
from lely_fabric.workspace import Workspace


def surveyed(
    workspace: Workspace, source: Sequence[SourceItem], records: Records
) -> list[LiveItem]:
    """The workspace's items, each with as much as its verdict depends on."""
    live = dict(workspace.items)
    pairs = paired(source, list(live.values()), records)
    found = {pair.item.key: pair.live for pair in pairs if pair.live}
    #: The definitions to read, by ID, each with the parts whose format it should have.
    wanted: dict[str, Parts] = {
        pair.live.id: pair.item.parts
        for pair in pairs
        if pair.live and pair.item.parts and not pair.item.problems
    }

    references = {to for item in source for to in item.references.values() if to.key in found}
    for to in references:
        if to.attribute != "id":
            item = live[found[to.key].id]
            value = workspace.attribute(item.type, item.id, to.attribute)
            live[item.id] = replace(item, attributes={**item.attributes, to.attribute: value})

    # The bulk export only screens. It has no formats, so whatever differs is read again.
    screened = live | {
        item_id: replace(live[item_id], parts=definition)
        for item_id, definition in workspace.exported(list(wanted)).items()
    }
    for pair in paired(source, list(screened.values()), records):
        if pair.live and pair.same_definition:
            live[pair.live.id] = pair.live
            del wanted[pair.live.id]

    leaving = list(departed(pairs, list(live.values()), records))
    for at, item in leaving:
        if item.id != records[at].id and item.type not in kinds.HOLD_DATA:
            wanted[item.id] = {}
    reports = set()
    if any(item.type == "SemanticModel" for _, item in leaving):
        reports = {at for at, item in live.items() if item.type == "Report"}
        reports -= {item.id for item in found.values()}
    wanted |= {at: {} for at in reports}
    for item in each(lambda at: workspace.with_definition(live[at], wanted[at]), wanted, WORKERS):
        live[item.id] = item

    for at in reports:
        link = (live[at].parts or {}).get(REPORT_LINK, b"")
        live[at] = replace(live[at], parent=model_of(text_of(link) or ""))
    if any(item.type == "Eventhouse" for _, item in leaving):
        for item in [item for item in live.values() if item.type == "KQLDatabase"]:
            parent = workspace.properties(item.type, item.id)["parentEventhouseItemId"]
            live[item.id] = replace(item, parent=parent)
    return list(live.values())
