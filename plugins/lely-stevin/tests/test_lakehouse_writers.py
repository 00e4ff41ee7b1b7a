"""The lakehouse beside a deltalake job that writes to the same table."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from stevin_kit.delta_files import append, appending, orphans
from stevin_kit.sites import column, having, values

from lely.errors import LelyError
from lely.toolkit.stores import Folder
from stevin.model import operations as op

ID = column("id", "int")


@pytest.fixture
def just_before(monkeypatch):
    """Lets a rival act once, just before stevin writes a commit that holds these words."""

    def arrange(words, rival):
        create, waiting = Folder.create, [rival]

        def after_rival(store, key, content):
            if words.encode() in content and waiting:
                waiting.pop()()
            return create(store, key, content)

        monkeypatch.setattr(Folder, "create", after_rival)
        return waiting

    return arrange


def compact(table):
    append(table, id=[2], v=[9])
    DeltaTable(table).optimize.compact()


RIVALS = {
    "append": (lambda table: append(table, id=[2], v=[9]), [7, 8, 9]),
    "compact": (compact, [7, 8, 9]),
    "delete": (lambda table: DeltaTable(table).delete("id = 0"), [8]),
    "update": (lambda table: DeltaTable(table).update({"v": "1"}, predicate="id = 0"), [1, 8]),
}


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("step", ["rewrite", "backfill"])
def test_what_a_rival_commits_first_is_converted_too(local, just_before, rival, step):
    having(local, "int", "7", "8")
    act, expected = RIVALS[rival]
    if step == "rewrite":
        local.table(ID, column("v", "bigint", using="v * 100"))
    else:
        local.table(ID, column("v", "int"), column("cents", "int", using="v * 100"))
    waiting = just_before('"remove"', lambda: act(local.folder()))
    local.apply()
    assert [row[-1] for row in local.rows()] == [value * 100 for value in expected]
    assert (waiting, orphans(local.folder())) == ([], set())


@pytest.mark.parametrize(
    ("spec", "words", "late", "error"),
    [
        (column("v", "smallint"), '"remove"', 70_000, "would be lost"),
        (column("v", "int", nullable=False), '\\"nullable\\":false', None, "NULL in v"),
    ],
)
def test_a_late_row_is_held_to_the_steps_conditions(local, just_before, spec, words, late, error):
    having(local, "int", "7")
    local.table(ID, spec, tags={"new": "yes"})
    before = local.live()
    just_before(words, lambda: append(local.folder(), id=[1], v=[late]))
    with pytest.raises(LelyError, match=error):
        local.apply()
    assert (values(local), orphans(local.folder())) == ([7, late], set())
    assert (local.live().columns, local.live().tags) == (before.columns, {})


def test_a_column_is_not_dropped_under_a_row_that_it_is_yet_to_fill(local, just_before):
    having(local, "int", "7")
    local.table(ID, column("v", "int"), column("cents", "int", using="v * 100"))
    local.apply()
    local.run(op.SetProperties({"delta.columnMapping.mode": "name"}))
    just_before("metaData", lambda: append(local.folder(), id=[1], v=[8]))
    with pytest.raises(LelyError, match="yet to be filled"):
        local.run(op.DropColumns((("v",),), unless="cents IS NULL"))
    assert local.rows() == [(0, 7, 700), (1, 8, None)]


def test_a_column_that_replaces_its_source_is_filled_in_a_late_row(local, just_before):
    having(local, "int", "7")
    local.table(ID, column("cents", "int", using="v * 100"))
    just_before('"remove"', lambda: append(local.folder(), id=[1], v=[8]))
    local.apply(allow_destructive=True)
    assert local.rows() == [(0, 700), (1, 800)]


def test_a_rewrite_is_not_committed_on_another_definition(local, just_before):
    having(local, "int", "7")
    local.table(ID, column("v", "bigint"))

    def add_column():
        rows = pa.table({"id": [1], "v": [8], "theirs": [9]})
        write_deltalake(local.folder(), rows, mode="append", schema_mode="merge")

    just_before('"remove"', add_column)
    with pytest.raises(LelyError, match="it has a column theirs"):
        local.apply()
    assert (local.rows(), orphans(local.folder())) == ([(0, 7, None), (1, 8, 9)], set())


def test_a_seed_does_not_replace_a_row_that_came_at_the_last_moment(local, just_before):
    local.table(ID, seed=[{"id": 1}])
    just_before('"add"', lambda: append(local.folder(), id=[5]))
    local.apply()
    local.table(ID, seed=[{"id": 2}])
    just_before('"remove"', lambda: append(local.folder(), id=[6]))
    with pytest.raises(LelyError, match="another writer added rows"):
        local.apply(allow_destructive=True)
    assert (local.rows(), orphans(local.folder())) == ([(1,), (5,), (6,)], set())


def test_a_commit_that_the_disk_refuses_leaves_no_file(local, just_before):
    having(local, "int", "7")
    local.table(ID, column("v", "bigint"))

    def full_disk():
        raise LelyError("cannot write this: No space left on device")

    just_before('"remove"', full_disk)
    with pytest.raises(LelyError, match="No space left"):
        local.apply()
    assert (values(local), orphans(local.folder())) == ([7], set())


def test_a_backup_is_whole_beside_an_append(local, just_before):
    having(local, "int", "7")
    local.table(ID)
    waiting = just_before('"CLONE"', lambda: append(local.folder(), id=[1], v=[8]))
    local.apply(clone=True, allow_destructive=True)
    (backup,) = local.folder().parent.glob("t__deltaplan_backup_*")
    DeltaTable(local.folder()).delete()
    DeltaTable(local.folder()).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert (waiting, local.rows(backup.name)) == ([], [(0, 7)])


@pytest.mark.parametrize("spec", [column("v", "bigint"), column("v", "int", comment="New")])
def test_a_commit_into_a_cleaned_log_is_an_error(local, just_before, spec):
    having(local, "int", "7")
    local.table(ID, spec)
    log = local.folder() / "_delta_log"

    def clean_up():
        for number in range(3):
            append(local.folder(), id=[number + 1], v=[8])
        DeltaTable(local.folder()).create_checkpoint()
        for commit in sorted(log.glob("*.json"))[:-1]:
            commit.unlink()

    just_before("metaData", clean_up)
    files = set(local.folder().glob("*.parquet"))
    with pytest.raises(LelyError, match="cleaned up the log"):
        local.apply()
    assert len(set(local.folder().glob("*.parquet")) - files) == 3
    local.apply()
    assert values(local) == [7, 8, 8, 8]


@pytest.mark.servers
def test_beside_a_job_that_appends_twenty_changes_of_twenty_finish(local):
    having(local, "int", "0")
    append(local.folder(), id=list(range(1, 200_000)), v=list(range(1, 200_000)))
    columns = [ID, column("v", "int")]
    with appending(local.folder(), 0.25) as written:
        for turn in range(20):
            if turn % 2:
                columns.append(column(f"copy{turn}", "int", using="id"))
            else:
                columns[1] = column("v", "bigint" if turn % 4 else "string")
            local.table(*columns)
            local.apply()
    assert written
    assert [row[:2] for row in local.rows()] == [(n, n) for n in (*range(200_000), *written)]
