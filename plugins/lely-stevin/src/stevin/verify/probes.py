"""What stevin assumes about Databricks. The table in the docs is made from this list."""

from stevin.verify import attempts
from stevin.verify.bench import Probe

PROBES = (
    Probe(
        "listed-columns",
        "Bulk read",
        "A listed column's `type_json` has nested NOT NULL and comments, identity, generation "
        "and default",
        "Such a feature, added by someone else, is missed until `--deep`",
        attempts.listed_columns,
    ),
    Probe(
        "listed-properties",
        "Bulk read",
        "The listed `properties` hold CHECKs, `clusteringColumns` and `clusterByAuto`",
        "A change to them is missed until `--deep`, and tables that use them cost two more "
        "statements",
        attempts.listed_properties,
    ),
    Probe(
        "list-is-current",
        "Bulk read",
        "The list does not lag behind a managed table's log",
        "Drift shows late",
        attempts.list_is_current,
    ),
    Probe(
        "listed-view",
        "Bulk read",
        "The list has a view's whole `view_definition`",
        "The view is replaced at every apply",
        attempts.listed_view,
    ),
    Probe(
        "keys-and-grants",
        "Bulk read",
        "`position_in_unique_constraint` counts as `ordinal_position` does; inherited grants "
        "have an `inherited_from` other than `NONE`",
        "Keys or grants show as differing",
        attempts.keys_and_grants,
    ),
    Probe(
        "show-create",
        "Reading",
        "`SHOW CREATE TABLE` prints `RELY`, and no clause that stevin cannot read",
        "The key is made again at every apply, or the table is blocked",
        attempts.show_create,
    ),
    Probe(
        "unseen",
        "Reading",
        "What you may not see does not exist",
        "A `CREATE` fails",
        "it takes a second identity",
    ),
    Probe(
        "policies",
        "Reading",
        "`SHOW EFFECTIVE POLICIES` lists column masks as well as row filters, and is a syntax "
        "error only where there are no policies",
        "A copy stores masked values",
        attempts.policies,
        needs="--create-policy",
    ),
    Probe(
        "replace-from-itself",
        "Rewrite",
        "A table may select from itself while it is replaced, with `delta.constraints.*` and "
        "column mapping among its properties",
        "The statement fails, and nothing is lost",
        attempts.replace_from_itself,
    ),
    Probe(
        "replace-keeps",
        "Rewrite",
        "Grants, owner and tags outlive a replace, and so do a copied column's comment, length "
        "and collation",
        "The next plan shows those that the spec lists; others are lost",
        attempts.replace_keeps,
    ),
    Probe(
        "replace-conflicts",
        "Rewrite",
        "A replace conflicts with any commit that overtakes it",
        "stevin stops and names the version that has the write",
        attempts.replace_conflicts,
        needs="--slow",
    ),
    Probe(
        "foreign-catalogs",
        "Keys",
        "No foreign key from another catalog refers to a key that is taken off",
        "The step fails",
        "it is about your other catalogs",
    ),
    Probe(
        "alterations",
        "ALTER",
        "`ADD COLUMNS` takes `MASK`; one `ALTER COLUMN` comments several columns; "
        "a collation changes in place, under the feature "
        "`collations`; a column that a mask or filter reads can be renamed",
        "The step fails",
        attempts.alterations,
    ),
    Probe(
        "alter-view",
        "Views",
        "`ALTER VIEW … AS` keeps grants, tags and properties; `COMMENT ON TABLE` takes a view",
        "The next plan shows listed ones, and others are lost; the step fails",
        attempts.alter_view,
    ),
    Probe(
        "scripts",
        "Functions",
        "A warehouse runs `BEGIN … END`, to its end even if the client goes away",
        "The step fails, or unlisted grants are lost",
        attempts.scripts,
    ),
    Probe(
        "not-processed",
        "Warehouse",
        '"could not be processed by the warehouse" means that nothing ran',
        "A write is sent twice",
        "it takes a warehouse that is starting",
    ),
    Probe(
        "sessions",
        "Warehouse",
        "Sessions are in ANSI mode and UTC",
        "Results differ from the local back end's",
        attempts.sessions,
    ),
    Probe(
        "lock",
        "Lock",
        "Of two `MERGE`s at once, one fails or sees the other",
        "Both runs are refused, or both go on",
        attempts.lock,
    ),
    Probe(
        "undrop",
        "Drop",
        "`UNDROP TABLE` brings a managed table back with its rows",
        "A drop cannot be undone",
        attempts.undrop,
        needs="--undrop",
    ),
)
