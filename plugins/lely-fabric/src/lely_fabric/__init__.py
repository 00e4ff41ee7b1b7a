"""Microsoft Fabric workspaces as steps of a lely plan."""

from lely_fabric.comparison import compare
from lely_fabric.model import LiveItem, Record, SourceItem, Verdict
from lely_fabric.step import Fabric

__all__ = ["Fabric", "LiveItem", "Record", "SourceItem", "Verdict", "compare"]
