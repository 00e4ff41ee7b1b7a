"""What is particular to a lakehouse in a bucket: its paths, its lock, and requests that fail."""

import random
from itertools import count

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from lely_kit.guides import DOCS, follow
from stevin_kit.bucket_site import BucketSite
from stevin_kit.delta_files import append, appending
from stevin_kit.sites import T, column, having, values

from lely.errors import LelyError, Refused
from lely.toolkit.stores import clouds
from stevin import api
from stevin.model import Ref
from stevin.model.operations import Drop
from stevin.running.records import locked

pytestmark = pytest.mark.servers
ID = column("id", "int")


def notes(site):
    return " ".join(step.note or "" for step in site.plan().steps)


def orphans(site, path="main/s/t"):
    logs = [key for key in site.keys(f"{path}/_delta_log") if key.endswith(".json")]
    text = b"".join(bytes(site.store.get(key).bytes()) for key in logs).decode()
    files = (key for key in site.keys(path) if key.endswith(".parquet") and "_delta_log" not in key)
    return [key for key in files if key.rpartition("/")[2] not in text]


def test_a_rename_and_a_drop_move_no_file_and_say_so(bucket):
    having(bucket, "int", "7")
    bucket.remove("t.yml")
    bucket.table(ID, column("v", "int"), name="u", renamed_from=T)
    assert f"its files stay at {bucket.url}/main/s/t" in notes(bucket)
    bucket.apply()
    assert (bucket.live(), bucket.path("u"), bucket.rows("u")) == (None, "main/s/t", [(0, 7)])

    bucket.table(ID, column("v", "int"), name="u")
    bucket.table(column("other", "date"))
    assert f"so it goes to {bucket.url}/main/s/t.2" in notes(bucket)
    bucket.apply()
    assert (bucket.rows(), bucket.rows("u")) == ([], [(0, 7)])

    bucket.remove("u.yml")
    bucket.configure(mode="strict")
    assert "stevin undrop main.s.u" in notes(bucket)
    files = bucket.keys("main")
    bucket.apply(allow_destructive=True)
    assert (bucket.live("u"), bucket.keys("main")) == (None, files)
    api.undrop(*bucket.opened()[1:], "main.s.u")
    assert bucket.rows("u") == [(0, 7)]


def test_a_dropped_schema_is_gone_though_its_files_stay(bucket):
    having(bucket, "int", "7")
    table = bucket.live()
    bucket.run(Drop())
    bucket.backend.run(Ref("schema", "main.s"), Drop())
    assert "main.s" not in bucket.backend.survey([table])
    api.undrop(*bucket.opened()[1:], T)
    assert "main.s" in bucket.backend.survey([bucket.live()])


@pytest.mark.parametrize(
    ("aspect", "spec"),
    [
        ("grants", {"grants": [{"principal": "a", "privileges": ["select"]}]}),
        ("row_filters", {"row_filter": {"function": "main.s.f", "columns": ["id"]}}),
        ("masks", {"columns": [column("id", "int", mask="main.s.f")]}),
    ],
)
@pytest.mark.parametrize("exists", [False, True])
def test_protection_that_would_protect_nothing_is_blocked(bucket, aspect, spec, exists):
    if exists:
        bucket.table(ID)
        bucket.apply()
    bucket.write("t.yml", {"table": T, "columns": [ID]} | spec)
    with pytest.raises(Refused, match=f"would protect nothing.*{aspect}: false"):
        bucket.apply()
    bucket.configure(manage={aspect: False})
    bucket.table(ID)
    bucket.apply()


def test_a_location_may_be_a_url(bucket, server, tmp_path):
    other = BucketSite(tmp_path / "other", server)
    url = f"{other.url}/Orders 100%"
    bucket.table(ID, column("v", "string"), location=url, seed=[{"id": 1, "v": "a b/é"}])
    bucket.apply()
    bucket.table(ID, column("v", "string"), location=url, partitioned_by=["v"])
    bucket.apply(clone=True)
    assert bucket.backend.rows(T, 5)[1] == [[1, "a b/é"]]
    assert any(key.startswith("Orders 100%/v=a%20b%2F%C3%A9/") for key in other.keys(None))
    (backup,) = bucket.plan().unmanaged_tables
    assert bucket.rows(backup.rpartition(".")[2]) == [(1, "a b/é")]


def test_a_missing_bucket_or_a_wrong_key_is_an_error_without_the_key(bucket, project, server):
    bucket.table(ID)
    (variable,) = (name for name in server if name.endswith(("SECRET_ACCESS_KEY", "ACCOUNT_KEY")))
    ran = project.run("stevin", "plan", env={variable: "d3Jvbmc="}, code=1, error="cannot read")
    assert "d3Jvbmc" not in ran.err + ran.out
    bucket.url = bucket.url.replace("//lely/", "//absent/")
    bucket.configure()
    with pytest.raises(LelyError, match=r"NoSuchBucket|ContainerNotFound"):
        bucket.plan()


def test_the_lock_names_its_run_and_can_be_freed(bucket):
    bucket.table(ID)
    with locked(bucket.backend, "dev") as run:
        with pytest.raises(Refused, match=f"run {run} is changing this lakehouse"):
            bucket.apply()
        assert api.force_unlock(*bucket.opened()[1:]) == run
        assert bucket.apply().ran


def test_changes_finish_beside_a_deltalake_job(bucket):
    having(bucket, "int", "0")
    columns = [ID, column("v", "int")]
    with appending(f"{bucket.url}/main/s/t", 0.5, bucket.options) as written:
        for turn in count():
            if turn % 2:
                columns.append(column(f"copy{turn}", "int", using="id"))
            else:
                columns[1] = column("v", "bigint" if turn % 4 else "string")
            bucket.table(*columns)
            bucket.apply()
            if turn >= 5 and len(written) >= 5:
                break
    assert [(row[0], int(row[1])) for row in bucket.rows()] == [(n, n) for n in (0, *written)]


def migration(site):
    """A conversion that must run once, a rename, a seed and a drop."""
    site.table(ID, name="gone")
    having(site, "int", "7")
    for file in ("t.yml", "gone.yml"):
        site.remove(file)
    site.table(ID, column("v", "bigint", using="v * 100"), name="u", renamed_from=T)
    site.table(ID, name="fresh", seed=[{"id": 1}], tags={"a": "b"})
    site.configure(mode="strict")


def check_migrated(site):
    assert (site.rows("u"), site.rows("fresh")) == ([(0, 700)], [(1,)])
    assert (site.live(), site.live("gone"), site.live("fresh").tags) == (None, None, {"a": "b"})


@pytest.mark.parametrize("fault", ["fail", "lose"])
def test_an_apply_comes_through_when_every_other_write_fails(bucket, proxy, fault):
    migration(bucket)
    seen = set()

    def every_other(method, path):
        seen.symmetric_difference_update({(method, path)})
        return fault if method == "PUT" and (method, path) in seen else None

    proxy.fault = every_other
    bucket.apply(allow_destructive=True)
    check_migrated(bucket)
    assert orphans(bucket) == []


def test_a_commit_that_cannot_be_read_back_keeps_its_files(bucket, proxy):
    having(bucket, "int", "7")
    bucket.table(ID, column("v", "bigint", using="v * 100"))
    commit = f"{bucket.delta('main/s/t').version() + 2:020}.json"
    faults = iter(["lose"])
    proxy.fault = lambda method, path: (
        next(faults, "refuse") if commit in path and "?" not in path else None
    )
    with pytest.raises(LelyError, match="cannot tell whether this was written"):
        bucket.apply()
    proxy.fault = lambda method, path: None
    assert values(bucket) == [700]
    bucket.apply()
    assert values(bucket) == [700]


def test_a_run_may_lose_the_bucket_at_every_write(server, bucket, proxy, tmp_path, monkeypatch):
    monkeypatch.setitem(clouds._RETRIES, "max_retries", 0)
    for stop_at in count(step=1 if "AWS_ENDPOINT" in server else 3):  # Azurite is slow
        proxy.fault = lambda method, path: None
        site = BucketSite(tmp_path / str(stop_at), server)
        migration(site)
        plan, writes, stopped = site.plan(), count(), []

        def cut_off(method, path, stop_at=stop_at, writes=writes, stopped=stopped):
            if not stopped and method == "PUT" and next(writes) == stop_at:
                stopped.append(path)
                return random.Random(stop_at).choice(["lose", "refuse"])
            return "refuse" if stopped else None

        proxy.fault = cut_off
        try:
            api.apply(plan, site.backend, allow_destructive=True)
        except LelyError:
            assert stopped
        proxy.fault = lambda method, path: None
        if not stopped:
            break
        api.force_unlock(*site.opened()[1:])
        site.apply(plan if stop_at % 2 else None, allow_destructive=True)
        check_migrated(site)
    assert stop_at > 10


def test_a_plan_reads_many_tables_at_once_with_few_requests(bucket, proxy):
    for number in range(40):
        bucket.table(ID, name=f"t{number}")
    bucket.apply()
    proxy.requests.clear()
    assert bucket.plan().empty
    assert len(proxy.requests) < 4 * 40 + 15
    assert {method for method, _ in proxy.requests} == {"GET"}


def test_the_tutorial_runs(bucket, project, tmp_path):
    (bucket.root / "stevin.yml").unlink()
    rows = pa.table({"id": [1, 2], "qty": ["3", "4"]})
    write_deltalake(f"{bucket.url}/main/sales/orders", rows, storage_options=bucket.options)
    page = tmp_path / "page.md"
    text = (DOCS / "tutorials/bucket.md").read_text(encoding="utf-8")
    page.write_text(text.replace("s3://acme-lake/prod", bucket.url), encoding="utf-8")
    follow(page, project)
    append(f"{bucket.url}/main/sales/orders", bucket.options, id=[3], quantity=[5])
    table = pa.table(bucket.delta("main/sales/orders").scan())
    assert sorted(table["quantity"].to_pylist()) == [3, 4, 5]
