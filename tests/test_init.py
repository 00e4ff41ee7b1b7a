import lely


def test_the_starter_runs_at_once_without_the_sdk(project):
    project.lely("init", "my demo")
    demo = project.root / "my demo"
    project.lely("plan", "-t", "local", "--detailed-exitcode", cwd=demo, code=3)
    project.lely("apply", "-t", "local", "--yes", cwd=demo)
    showing_imports = {"PYTHONPROFILEIMPORTTIME": "1"}
    ran = project.lely("plan", "-t", "local", "--detailed-exitcode", cwd=demo, env=showing_imports)
    assert "databricks.sdk" not in ran.err


def test_init_overwrites_nothing(project):
    project.write("lely.yml", "mine")
    project.lely("init", code=1, error="here already")
    assert [file.read_text() for file in project.root.iterdir()] == ["mine"]


def test_the_version_through_both_doors(project):
    assert project.lely("--version").out == f"lely {lely.__version__}\n"
    assert project.run("python", "-m", "lely", "--version").out == f"lely {lely.__version__}\n"
