"""The `fabric` step beside pyfabricops 0.10.0 and fabric-cicd 1.4.0."""

import re
import shutil
from functools import partial

from fabric_kit.items import PEER, config, notebook_parts, write_item
from fabric_kit.server import TOKEN, WORKSPACE, FabricServer
from harness import Command, case, ours, peer

LATENCY = 0.05
#: How long a create takes. It is over before fabric-cicd's first poll.
OPERATION_SECONDS = 0.5


def write_project(folder, server, notebooks):
    """The notebooks' parts, by name."""
    written = {}
    for n in range(notebooks):
        written[f"N{n}"] = notebook_parts("\n".join(f"x{n} = {line}" for line in range(200)))
        write_item(folder / "ws", f"N{n}.Notebook", written[f"N{n}"])
    (folder / "lely.yml").write_text(config(server))
    return written


def commands(folder, server, args, requirement, **options):
    options["env"] = {"FABRIC_TOKEN": TOKEN, "TMPDIR": str(folder), "HOME": str(folder), "CI": ""}
    found = [Command([ours("lely"), *args, "-t", "prod"], folder, **options)]
    if requirement:
        package = requirement.partition("==")[0].replace("-", "_")
        program = [peer(requirement, "python"), PEER, package, server.url, WORKSPACE, folder / "ws"]
        found.append(Command(program, folder, **options))
    return found


def drift(folder, notebooks, against=None, bulk=True):
    def verdicts(stdout):
        return re.search(r"([\d,]+) in sync", stdout)[1], "N7.Notebook" in stdout

    with FabricServer(page=100, latency=LATENCY, slow_reads=False, bulk=bulk) as server:
        for name, parts in write_project(folder, server, notebooks).items():
            server.add("Notebook", name, parts=parts)
        server["N7.Notebook"].parts = notebook_parts("edited()")
        found = commands(folder, server, ["drift"], against, work=verdicts)
        found[0].code = 3
        yield found


def deploy(folder, notebooks, against=None):
    def reset():
        server.items.clear()
        server.requests.clear()
        shutil.rmtree(folder / ".lely", ignore_errors=True)

    def deployed(stdout):
        assert len(server.items) == notebooks
        return {item.name: item.parts for item in server.items.values()}

    with FabricServer(page=100, latency=LATENCY, operation_seconds=OPERATION_SECONDS) as server:
        write_project(folder, server, notebooks)
        yield commands(folder, server, ["apply", "--yes"], against, reset=reset, work=deployed)


drift_of_100 = partial(drift, notebooks=100, against="pyfabricops==0.10.0")
case("Fabric drift, 100 notebooks, 50 ms a request", goal=4, runs=3)(drift_of_100)
case("Fabric drift, the same with no bulk export", goal=4, runs=3)(
    partial(drift_of_100, bulk=False)
)
case("Fabric first deploy, 100 notebooks, with 202 replies", goal=3, runs=3)(
    partial(deploy, notebooks=100, against="fabric-cicd==1.4.0")
)
case("Fabric drift, 1,000 notebooks", runs=3)(partial(drift, notebooks=1000))
case("Fabric first deploy, 1,000 notebooks", runs=1)(partial(deploy, notebooks=1000))
