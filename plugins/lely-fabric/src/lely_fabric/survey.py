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
    counterparts = {pair.item.key: pair.live for pair in pairs if pair.live}
    #: The definitions to read, by ID, each with the parts whose format it should have.
    wanted: dict[str, Parts] = {
        pair.live.id: pair.item.parts
        for pair in pairs
        if pair.live and pair.item.parts and not (pair.item.problems or pair.item.excluded)
    }

    references = {
        reference
        for item in source
        if not item.excluded
        for reference in item.references.values()
        if reference.key in counterparts
    }
    for reference in references:
        if reference.attribute != "id":
            item = live[counterparts[reference.key].id]
            value = workspace.attribute(item.type, item.id, reference.attribute)
            live[item.id] = replace(
                item, attributes={**item.attributes, reference.attribute: value}
            )

    # The bulk export only screens. It has no formats, so whatever differs is read again.
    screened = live | {
        item_id: replace(live[item_id], parts=definition)
        for item_id, definition in workspace.exported(list(wanted)).items()
    }
    for pair in paired(source, list(screened.values()), records):
        if pair.live and pair.live.id in wanted and pair.same_definition:
            live[pair.live.id] = pair.live
            del wanted[pair.live.id]

    leaving = list(departed(pairs, list(live.values()), records))
    for identity, item in leaving:
        if item.id != records[identity].id and item.type not in kinds.HOLD_DATA:
            wanted[item.id] = {}
    reports = set()
    if any(item.type == "SemanticModel" for _, item in leaving):
        reports = {item_id for item_id, item in live.items() if item.type == "Report"}
        reports -= {pair.live.id for pair in pairs if pair.live and not pair.item.excluded}
    wanted |= {item_id: {} for item_id in reports}
    for item in each(
        lambda item_id: workspace.with_definition(live[item_id], wanted[item_id]), wanted, WORKERS
    ):
        live[item.id] = item

    for item_id in reports:
        link = (live[item_id].parts or {}).get(REPORT_LINK, b"")
        live[item_id] = replace(live[item_id], parent=model_of(text_of(link) or ""))
    if any(item.type == "Eventhouse" for _, item in leaving):
        for item in [item for item in live.values() if item.type == "KQLDatabase"]:
            parent = workspace.properties(item.type, item.id)["parentEventhouseItemId"]
            live[item.id] = replace(item, parent=parent)
    return list(live.values())
