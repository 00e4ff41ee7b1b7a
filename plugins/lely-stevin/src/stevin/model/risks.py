"""Why a step has the risk that it has. The codes are stable, and the docs list them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias, get_args

from stevin.model.types import Frozen

Risk: TypeAlias = Literal["meta", "feature", "rewrite", "destructive"]
#: From the least to the greatest.
RISKS: tuple[Risk, ...] = get_args(Risk)


class Code(NamedTuple):
    risk: Risk
    meaning: str


BREAKS_READER = "breaks-reader"
CODES: Mapping[str, Code] = {
    "metadata": Code("meta", "The step changes a definition, and no row."),
    "harmless-hook": Code("meta", "The hook is a statement that changes no row."),
    "table-feature": Code("feature", "The step turns on a feature that older readers may lack."),
    "writes-rows": Code("rewrite", "The step writes rows, and loses no value."),
    "full-refresh": Code("rewrite", "The step computes every row of a materialized view."),
    "drops-object": Code("destructive", "The step drops a table or another object."),
    "drops-column": Code("destructive", "The step drops a column or a field."),
    "replaces-rows": Code("destructive", "A seed or a restore replaces every row."),
    "hook-may-lose-rows": Code("destructive", "The hook can overwrite or delete rows."),
    "makes-nulls": Code("destructive", "A `using:` turns values into NULL."),
    "replaces-values": Code("destructive", "A `using:` does not read its own column."),
    "keeps-part": Code("destructive", "A `using:` keeps only part of a struct, array or map."),
    "overwrites-values": Code("destructive", "A migration overwrites values that are not NULL."),
    "deletes-rows": Code("destructive", "A migration deletes rows."),
    "removes-protection": Code("destructive", "The step takes off a mask or a row filter."),
    "replaces-protection": Code("destructive", "The step swaps a mask or a row filter."),
    "edits-protection": Code("destructive", "The step edits a function behind a mask or filter."),
    "copies-masked": Code("destructive", "A masked column is copied into one without that mask."),
    BREAKS_READER: Code("destructive", "A view, function, mask or dbt model stops working."),
}


class Reason(Frozen, frozen=True):
    code: str
    #: The column or field that it is about, if any. Consent for one is not consent for another.
    subject: str = ""
    #: What a reviewer is warned of, if anything.
    warning: str = ""

    @property
    def risk(self) -> Risk:
        return CODES[self.code].risk
