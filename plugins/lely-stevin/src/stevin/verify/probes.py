"""What stevin assumes about Databricks. The table in the docs is made from this list."""

from stevin.verify import checks, definition_checks
from stevin.verify.runner import Probe

PROBES = (
    Probe(
        "listed-columns",
        "Bulk read",
        "A listed column's `type_json` has nested NOT NULL and comments, identity, generation "
        "and default",
        "Such a feature, added by someone else, is missed until `--deep`",
        checks.listed_columns,
    ),
    Probe(
        "listed-properties",
        "Bulk read",
        "The listed `properties` hold CHECKs, `clusteringColumns` and `clusterByAuto`",
        "A change to them is missed until `--deep`, and tables that use them cost two more "
        "statements",
        checks.listed_properties,
    ),
    Probe(
        "list-is-current",
        "Bulk read",
        "The list does not lag behind a managed table's log",
        "Drift shows late",
        checks.list_is_current,
    ),
    Probe(
        "listed-view",
        "Bulk read",
        "REST gives a view's whole query and its columns, and its `view.*` properties have its "
        "binding, its catalog and the query's own column names",
        "The view is replaced at every apply, or a new query loses one of those",
        definition_checks.listed_view,
    ),
    Probe(
        "keys-and-grants",
        "Bulk read",
        "`position_in_unique_constraint` counts as `ordinal_position` does; an owner sees every "
        "grant in `information_schema`, and inherited ones have an `inherited_from` other than "
        "`NONE`",
        "Keys or grants show as differing",
        checks.keys_and_grants,
    ),
    Probe(
        "rest-grants",
        "Bulk read",
        "REST lists the direct grants of an object, also to a caller that has only MANAGE on it",
        "Grants on what others own are planned again and again, or never revoked",
        checks.rest_grants,
    ),
    Probe(
        "unique-keys",
        "Bulk read",
        "`table_constraints` marks a UNIQUE key, and `SHOW CREATE TABLE` prints it",
        "The table is blocked",
        checks.unique_keys,
    ),
    Probe(
        "show-create",
        "Reading",
        "`SHOW CREATE TABLE` prints `RELY` and `TIMESERIES`, and no clause that stevin cannot "
        "read; a comment with a backslash can be read back",
        "The key is made again at every apply, or the table is blocked",
        checks.show_create,
    ),
    Probe(
        "unseen",
        "Reading",
        "A table that is not listed for you is absent. One that you may only BROWSE is not listed",
        "The plan says `CREATE`, which fails and changes nothing",
        "it takes a second identity",
    ),
    Probe(
        "policies",
        "Reading",
        "`SHOW EFFECTIVE POLICIES` lists column masks as well as row filters, also those that "
        "match nothing, and is a syntax error only where there are no policies",
        "A copy stores masked values",
        checks.policies,
        needs="--create-policy",
    ),
    Probe(
        "policy-tags",
        "Reading",
        "A policy's `WHEN` sees the tags of a table, its schema and its catalog, and its "
        "`MATCH COLUMNS` only a column's own",
        "A copy stores masked values",
        "it takes governed tags of your own",
    ),
    Probe(
        "update-beside-mask",
        "Backfill",
        "An `UPDATE` keeps the real values of a masked column that it does not name",
        "A backfill stores masked values",
        checks.update_beside_mask,
    ),
    Probe(
        "replace-from-itself",
        "Rewrite",
        "A table may select from itself while it is replaced, with `delta.constraints.*` and "
        "column mapping among its properties, unless it has a change data feed too",
        "The statement fails, and nothing is lost",
        checks.replace_from_itself,
    ),
    Probe(
        "replace-keeps",
        "Rewrite",
        "Grants, owner and tags outlive a replace, and so do a copied column's comment, length "
        "and collation",
        "The next plan shows those that the spec lists; others are lost",
        checks.replace_keeps,
    ),
    Probe(
        "governed-tags",
        "Rewrite",
        "A column can be dropped in the script that unsets its governed tags, and a replace keeps "
        "those of the columns that stay. Trying it takes ASSIGN on the tag `class.name`",
        "The statement fails, and nothing is lost",
        checks.governed_tags,
        needs="--create-policy",
    ),
    Probe(
        "cluster-in-place",
        "Rewrite",
        "The warehouse has `REPLACE PARTITIONED BY WITH CLUSTER BY` (runtime 18.1)",
        "The step fails. Apply `partitioned_by: []` first, which rewrites the table",
        checks.cluster_in_place,
    ),
    Probe(
        "deep-clone",
        "Rewrite",
        "A deep clone, which backs up an external table, may be a managed table",
        "`--clone` fails before anything is lost",
        checks.deep_clone,
    ),
    Probe(
        "replace-conflicts",
        "Rewrite",
        "A replace conflicts with any commit that overtakes it",
        "stevin stops and names the version that has the write",
        checks.replace_conflicts,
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
        checks.alterations,
    ),
    Probe(
        "alter-view",
        "Views",
        "`ALTER VIEW … AS` keeps grants, tags and properties, and takes short names from the "
        "request's catalog; a view takes `COMMENT ON VIEW`, and comments and tags on its columns",
        "The next plan shows listed ones, and others are lost; the step fails",
        definition_checks.alter_view,
    ),
    Probe(
        "metric-view",
        "Views",
        "A metric view takes properties, a comment and column tags, and its YAML reads back with "
        "the same content",
        "The step fails, or the view is replaced at every apply",
        definition_checks.metric_view,
    ),
    Probe(
        "materialized-view",
        "Views",
        "A materialized view's query and schedule read back as written, its pipeline has no "
        "source code, and a replace keeps its grants",
        "It is replaced at every apply or taken for a pipeline's, or a stop just after a replace "
        "loses unlisted grants",
        definition_checks.materialized_view,
        needs="--slow",
    ),
    Probe(
        "streaming-table",
        "Views",
        "A streaming table takes masks and an owner as a materialized view does, and a pipeline's "
        "update keeps them",
        "The step fails, or the next plan shows it again",
        "it takes a pipeline of yours",
    ),
    Probe(
        "function-traits",
        "Functions",
        "`information_schema` has a function's defaults, comments, traits and result columns",
        "A plan with functions fails, or replaces them at every apply",
        definition_checks.function_traits,
    ),
    Probe(
        "scripts",
        "Functions",
        "A warehouse runs `BEGIN … END`, to its end even if the client goes away",
        "The step fails, or unlisted grants are lost",
        definition_checks.scripts,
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
        checks.sessions,
    ),
    Probe(
        "lock",
        "Lock",
        "Of two `MERGE`s at once, one fails or sees the other",
        "Both runs are refused, or both go on",
        checks.lock,
    ),
    Probe(
        "undrop",
        "Drop",
        "`SHOW TABLES DROPPED` lists a managed table, and `UNDROP TABLE` brings it back whole",
        "A drop cannot be undone",
        checks.undrop,
        needs="--undrop",
    ),
)
