"""What is particular to each type of item, and the names that Fabric refuses."""

import re
import unicodedata
from collections.abc import Collection, Iterator

#: Breaks ties among items that do not refer to each other. Other types come last.
ORDER = (
    *("VariableLibrary", "Warehouse", "MirroredDatabase", "Lakehouse", "SQLDatabase"),
    *("CosmosDBDatabase", "Environment", "UserDataFunction", "Eventhouse", "KQLDatabase"),
    *("SparkJobDefinition", "Notebook", "SemanticModel", "Report", "PaginatedReport", "CopyJob"),
    *("DataBuildToolJob", "KQLQueryset", "Dataflow", "DataPipeline", "Reflex", "Eventstream"),
    *("KQLDashboard", "GraphQLApi", "ApacheAirflowJob", "MountedDataFactory", "Ontology"),
    *("DataAgent", "MLExperiment", "Map", "GraphModel"),
)
HOLD_DATA = {
    *("Lakehouse", "Warehouse", "SQLDatabase", "MirroredDatabase", "Eventhouse", "KQLDatabase"),
    *("CosmosDBDatabase", "GraphModel", "MLExperiment", "MLModel"),
}
#: Their definitions say which tables are kept, and for how long.
DEFINE_DATA = {"KQLDatabase", "MirroredDatabase", "CosmosDBDatabase"}
#: Created empty. A SQL database does take a definition, but publishing one can drop columns.
SHELLS = {"Warehouse", "SQLDatabase", "MLExperiment", "MLModel"}
NEVER_EMPTY = {"Report", "SemanticModel", "PaginatedReport", "KQLDatabase", "MirroredDatabase"}
#: Types that Fabric makes by itself, under the name of an item of one of these other types.
COMPANIONS = {
    "SQLEndpoint": ("Lakehouse", "MirroredDatabase", "SQLDatabase"),
    "SemanticModel": ("MirroredDatabase",),
    "KQLDatabase": ("Eventhouse",),
}

_ENDPOINT = "sqlEndpointProperties"
#: Where an attribute stands in the `properties` of an item.
ATTRIBUTES = {
    ("Lakehouse", "sqlendpoint"): (_ENDPOINT, "connectionString"),
    ("Lakehouse", "sqlendpointid"): (_ENDPOINT, "id"),
    ("MirroredDatabase", "sqlendpoint"): (_ENDPOINT, "connectionString"),
    ("MirroredDatabase", "sqlendpointid"): (_ENDPOINT, "id"),
    ("Warehouse", "sqlendpoint"): ("connectionString",),
    ("SQLDatabase", "sqlendpoint"): ("serverFqdn",),
    ("Eventhouse", "queryserviceuri"): ("queryServiceUri",),
    ("KQLDatabase", "queryserviceuri"): ("queryServiceUri",),
}

_READ_ONLY = ("Dashboard", "Datamart", "MirroredWarehouse", "SQLEndpoint")
_IDENTIFIER_LENGTHS = {"Lakehouse": 123, "Ontology": 99}
_FOLDER = re.compile(r'(?! )[^\x00-\x1f\x7f-\x9f~"#.&*:<>?/\\{|}]{1,255}(?<! )')
_RESERVED_FOLDERS = ("$recycle.bin", "recycled", "recycler")


def rank(kind: str) -> int:
    return ORDER.index(kind) if kind in ORDER else len(ORDER)


def composed(name: str) -> str:
    """macOS spells an accented letter as two characters."""
    return unicodedata.normalize("NFC", name)


def format_of(kind: str, paths: Collection[str]) -> str | None:
    """The format that these parts are in, where it is not the type's default."""
    if kind == "Notebook" and any(path.endswith(".ipynb") and "/" not in path for path in paths):
        return "ipynb"
    if kind == "SemanticModel" and "model.bim" in paths:
        return "TMSL"
    if kind == "SparkJobDefinition" and any(path.startswith(("Main/", "Libs/")) for path in paths):
        return "SparkJobDefinitionV2"
    return None


def refusals(kind: str, name: str, description: str, folder: str) -> Iterator[str]:
    """Why Fabric would turn such an item down."""
    if kind in _READ_ONLY:
        yield f"Fabric's API cannot create a {kind}"
    if not re.fullmatch("[A-Za-z0-9]+", kind):
        yield f"'{kind}' is no type of item"
    if spelled := next(
        (known for known in ORDER if known != kind and known.lower() == kind.lower()), None
    ):
        yield f"its type must be spelled {spelled}"
    longest = _IDENTIFIER_LENGTHS.get(kind)
    if longest and not (re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and len(name) <= longest):
        yield f"the name must be a letter, then letters, digits or _, up to {longest} in all"
    elif not re.fullmatch(r"(?!\s)[^\x00-\x1f]{1,256}(?<!\s)", name):
        yield "the name must be 1 to 256 characters, with no control code and no space at an end"
    if len(description) > 256:
        yield "the description is longer than 256 characters"
    levels = folder.split("/") if folder else []
    if len(levels) > 10:
        yield "its folder is more than 10 levels deep"
    for level in levels:
        if not _FOLDER.fullmatch(level) or level.lower() in _RESERVED_FOLDERS:
            yield (
                f"Fabric refuses the folder name '{level}': it may not be a reserved name, "
                'have a space at an end, or hold any of ~"#.&*:<>?\\{|}'
            )
