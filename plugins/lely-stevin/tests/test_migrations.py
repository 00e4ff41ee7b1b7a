"""`migrations:` fix rows once on each table that existed before them."""

import pytest
from stevin_kit.meddling import killed_at
from stevin_kit.sites import column, having, values

from lely.errors import ConfigError
from stevin import api
from stevin.errors import BackendError, Blocked, DestructiveRefused, RowsAtRisk
from stevin.model import operations as op

ID = column("id", "int")
FILL = {"id": "fill", "set": {"v": "'NL'"}, "where": "v IS NULL"}
DOUBLE = {"id": "double", "set": {"v": "v * 2"}}


def test_filling_nulls_lets_not_null_follow_without_consent(site):
    having(site, "string", "'DE'", "NULL", "NULL")
    site.table(ID, column("v", "string", nullable=False), migrations=[FILL])
    assert "changes 2 rows" in site.shown()
    site.apply()
    assert values(site) == ["DE", "NL", "NL"]


def test_overwriting_needs_consent_and_happens_once(site):
    having(site, "int", "1", "0", "NULL")
    site.table(ID, column("v", "int"), migrations=[DOUBLE])
    assert "changes 1 row" in site.shown()
    assert "overwrites values of v" in site.shown()
    with pytest.raises(DestructiveRefused):
        site.apply()
    site.apply(allow_destructive=True)
    site.table(ID, column("w", "string", renamed_from="v"), migrations=[DOUBLE])
    site.apply()
    assert values(site) == ["2", "0", None]


def test_deleting_needs_consent_and_prepares_a_conversion(site):
    having(site, "string", "'1'", "'n/a'", "'two'")
    migrations = [
        {"id": "no-junk", "delete": True, "where": "w = 'n/a'"},
        {"id": "spelt", "set": {"w": "'2'"}, "where": "v = 'two'"},
    ]
    site.table(ID, column("w", "int", renamed_from="v"), migrations=migrations)
    assert "deletes 1 row" in site.shown()
    assert [s.risk for s in site.plan().steps if "MIGRATE" in s.title] == ["destructive"] * 2
    site.apply(allow_destructive=True)
    assert site.rows() == [(0, 1), (2, 2)]


def test_a_new_table_never_runs_them(site):
    having(site, "int", "1", migrations=[DOUBLE])
    assert site.plan().empty
    assert values(site) == [1]


def test_a_row_that_arrives_after_the_count_is_not_overwritten_unasked(site):
    having(site, "int", "NULL")
    migration = {"id": "ones", "set": {"v": "1"}}
    site.table(ID, column("v", "int"), column("more", "int"), migrations=[migration])

    def write(step):
        if isinstance(step.operation, op.AddColumns):
            site.insert("1, 5, NULL")

    with pytest.raises(BackendError, match="a value of v would be lost"):
        api.apply(site.plan(), site.backend, observer=write)
    assert values(site) == [None, 5]


@pytest.mark.parametrize(
    ("migration", "error", "why"),
    [
        ({"set": {"nothing": "1"}}, Blocked, "sets nothing, which is not a column"),
        ({"set": {"v": "1"}, "where": "nothing = 1"}, Blocked, "`where:` of m is not valid"),
        ({"delete": True, "where": "v + 1"}, Blocked, "is not a condition"),
        ({"set": {"v": "v / 2"}}, RowsAtRisk, "changed by its cast to int"),
        ({"set": {"v": "-1"}}, RowsAtRisk, "would break the check positive"),
    ],
)
def test_what_cannot_go_well_is_said_at_plan(site, migration, error, why):
    more = {"constraints": [{"check": {"name": "positive", "expression": "v > 0"}}]}
    having(site, "int", "3", **more)
    site.table(ID, column("v", "int"), migrations=[{"id": "m", **migration}], **more)
    assert site.plan().is_blocked
    with pytest.raises(error, match=why):
        site.apply(allow_destructive=True)
    assert values(site) == [3]


@pytest.mark.parametrize(
    ("migrations", "why"),
    [
        ([{"id": "m"}], "either `set` or `delete: true`"),
        ([{"id": "m", "delete": True}], "needs a `where`"),
        ([{"id": "a b", "set": {"v": "1"}}], "letters, digits"),
        ([DOUBLE, DOUBLE | {"id": "DOUBLE"}], "is there twice"),
    ],
)
def test_a_malformed_one_is_an_error_at_its_line(local, migrations, why):
    local.table(ID, column("v", "int"), migrations=migrations)
    with pytest.raises(ConfigError, match=why) as raised:
        local.plan()
    assert raised.value.place.line > 6


@pytest.mark.parametrize("when", ["before", "after"])
def test_one_that_leaves_nothing_to_do_outlives_any_kill(site, when):
    having(site, "string", "NULL")
    site.table(ID, column("v", "string"), migrations=[FILL])
    killed_at(site, op.Migrate, when)
    site.apply()
    assert values(site) == ["NL"]


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_never_makes_one_run_twice(site, when):
    having(site, "int", "1")
    site.table(ID, column("v", "int"), migrations=[DOUBLE])
    killed_at(site, op.Migrate, when)
    if when == "after" and not site.backend.abilities.commits_atomically:
        with pytest.raises(Blocked, match="may be its work or another writer's"):
            site.apply(allow_destructive=True)
        site.run(op.SetProperties({"deltaplan.migration.double": "done"}))
    site.apply(allow_destructive=True)
    assert values(site) == [2]


@pytest.mark.parametrize(
    ("kind", "when"), [(op.Rewrite, "before"), (op.Rewrite, "after"), (op.RenameColumn, "after")]
)
def test_a_conversion_that_keeps_its_type_runs_once_across_a_kill(site, kind, when):
    having(site, "int", "12")
    site.table(ID, column("cents", "int", renamed_from="v", using="v * 100"))
    plan = site.plan()
    killed_at(site, kind, when)
    site.apply(plan)
    assert values(site) == [1200]
