"""Input past a limit is refused at its place, under a cap on memory and CPU time."""

import resource

import pytest

ALIASES = "x-0: &a0 x\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 30)
)
MERGES = "x-0: &a0 {a: 1}\n" + "".join(
    f"x-{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 100)
)
DEEP_TYPE = "array<" * 20_000 + "int" + ">" * 20_000
HUGE = {
    "size": (lambda: "#" * (17 << 20), "larger than 16 MiB"),
    "depth": (lambda: "[" * 1_000_000, "nesting depth"),
    "aliases": (lambda: ALIASES, "1,000,000 values"),
    "values": (lambda: f"x-a: [{'a,' * 1_500_000}]", "1,000,000 values"),
    "long texts": (lambda: f"x-a: &a {'x' * (1 << 20)}\nx-b: [{'*a,' * 5000}]", "1,000,000 values"),
    "merges": (lambda: MERGES, "1,000,000 values"),
}


def refusal(project, *command):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    project.write("stevin.yml", "targets: {local: {lakehouse: lake}}")
    return project.run(*command, preexec_fn=cap, code=1).err


@pytest.mark.parametrize("kind", HUGE)
@pytest.mark.parametrize(("program", "file"), [("lely", "lely.yml"), ("stevin", "tables/t.yml")])
def test_yaml(project, kind, program, file):
    text, words = HUGE[kind]
    project.write(file, text())
    error = refusal(project, program, "validate")
    assert (f"{file}:" in error, words in error) == (True, True)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("tables/t.yml", f"table: a.b.c\ncolumns: [{{name: v, type: '{DEEP_TYPE}'}}]"),
        ("tables/t.sql", f"CREATE TABLE a.b.c (v {DEEP_TYPE})"),
        (
            "tables/t.sql",
            f"CREATE TABLE a.b.c (v INT, CONSTRAINT k CHECK {'(' * 9999}v{')' * 9999})",
        ),
        ("pyproject.toml", f"[tool.lely]\nsteps = {'[' * 100_000}"),
        ("pyproject.toml", f"[tool.lely]\n{'a.' * 60_000}a = 1"),
        ("pyproject.toml", f"[tool.lely]\nsteps = 0x{'f' * 6000}"),
    ],
    ids=["yaml type", "sql type", "sql expression", "toml", "toml key", "toml number"],
)
def test_nesting_elsewhere(project, file, text):
    project.write(file, text)
    error = refusal(project, "lely" if file.endswith("toml") else "stevin", "validate")
    assert (f"{file}:" in error, "RecursionError" in error) == (True, False)
