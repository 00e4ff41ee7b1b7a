"""Where the state is kept, and its stored format."""

from pathlib import Path

from fabric_kit.items import notebook_parts
from lely_kit.s3 import minio

#: Never write it again: it stands for the states that users have.
VERSION_1 = Path(__file__).with_name("stored") / "state-1.json"
EDITED, PENDING, LAKE = (f"{n * 8}-2222-4333-8444-555555555555" for n in "abc")


def test_a_state_of_version_1_still_tells_each_cause(site, fabric):
    site.notebook("Edited")
    site.apply()
    (file,) = site.project.root.glob(".lely/state/*.json")
    assert file.name == "fabric-f-prod-11111111-2222-4333-8444-555555555555-2c2a3b71.json"
    file.write_bytes(VERSION_1.read_bytes())

    fabric.items.clear()
    fabric.add("Notebook", "Edited", id=EDITED, parts=notebook_parts("by_hand()"))
    fabric.add("Notebook", "Pending", id=PENDING, parts=notebook_parts("print(1)"))
    fabric.add("Lakehouse", "Found", id=LAKE)
    site.notebook("Pending", "newer()")
    site.pipeline("Jobs/Nightly", "Edited")
    assert site.drift() == {
        "Edited.Notebook": "target",
        "Pending.Notebook": "source",
        "Nightly.DataPipeline": "missing",
        "Found.Lakehouse": "unmanaged",
    }
    site.lely("destroy")
    assert fabric.names == {"Found.Lakehouse"}


def test_state_in_a_bucket(site, fabric, tmp_path):
    site.configure(state="s3://lely/fabric")
    for name in "ABCDEF":
        site.notebook(name)
    with minio(tmp_path) as env:
        site.project.env |= env | {"CI": "true"}
        site.apply()
        site.notebook("A", "newer()")
        assert site.drift() == {"A.Notebook": "source"}
        site.lely("destroy")
    assert not fabric.items and not site.state


def test_in_ci_the_state_must_be_named(site):
    assert "must name its `state`" in site.lely("plan", env={"CI": "true"}, code=1).err
