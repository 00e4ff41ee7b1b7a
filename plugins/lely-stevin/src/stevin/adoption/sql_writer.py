"""The model to a SQL spec."""

from msgspec.structs import replace

from stevin.model import operations as op
from stevin.model.relations import Relation
from stevin.planning import differ
from stevin.specs.yaml_writer import Spelling
from stevin.sql.ddl.scripts import read_object
from stevin.sql.dialects.databricks import DATABRICKS

#: What a SQL spec can say after its CREATE.
_AMENDING = (op.SetTags, op.Grant, op.AddConstraint, op.SetOwner)
_OF_QUERIES = (op.SetColumnComments, op.SetSchedule)


def sql_can_say(relation: Relation) -> bool:
    """A SQL spec defines its object, and has the short names in its query written out."""
    return not (getattr(relation, "governed", False) or getattr(relation, "default_catalog", None))


def sql_text(relation: Relation, spelling: Spelling) -> str:
    bare = replace(relation, constraints=()) if relation.kind == "table" else relation
    script = f"{DATABRICKS.create(bare)};\n"
    text = spelling.sql(script + amendments(relation, read_object(script)))
    if relation.kind == "schema" and spelling.variable:  # its name has only two parts
        return text.replace(f" `{spelling.catalog}`.", f" `{spelling.name(spelling.catalog)}`.")
    return text


def amendments(wanted: Relation, said: Relation) -> str:
    """The statements that add what a script does not say yet."""
    operations = (edit.operation for edit in differ.edits(wanted, said))
    return "".join(
        f"{DATABRICKS.statement(wanted.ref, operation)};\n"
        for operation in operations
        if isinstance(operation, _AMENDING)
        or (wanted.kind != "table" and isinstance(operation, _OF_QUERIES))
    )
