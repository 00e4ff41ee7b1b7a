"""A check on the stand-in: Microsoft's fabric-cicd can publish to it.

pytest collects this file only when it is named, since it installs the peer.
"""

import pytest
from benchmarks.harness import peer
from fabric_kit.items import PEER, SAMPLE
from fabric_kit.server import WORKSPACE
from test_fabric_cicd_files import check_paths, write_paths


@pytest.mark.skipif(not SAMPLE.is_dir(), reason="the sample workspace is absent")
def test_fabric_cicd_publishes_the_sample(site, fabric):
    fabric.page = 100  # it does not find an item that is listed on a later page
    python = peer("fabric-cicd==1.4.0", "python")
    site.project.run(python, PEER, "fabric_cicd", fabric.url, WORKSPACE, SAMPLE)
    site.configure(path=str(SAMPLE), environment="PPE")
    # So both tools send the same, but for the definition of a lakehouse, which it leaves out.
    assert site.drift() == {
        "DefaultCaseInsensitive.Warehouse": "unchecked",
        "WithSchema.Lakehouse": "unknown",
    }


def test_fabric_cicd_reads_the_json_paths_as_we_do(site, fabric):
    fabric.page = 100
    write_paths(site)
    python = peer("fabric-cicd==1.4.0", "python")
    site.project.run(python, PEER, "fabric_cicd", fabric.url, WORKSPACE, site.root)
    check_paths(fabric)
