"""The git commit that a project's specs come from."""

import subprocess

from stevin.specs.project import Project

_HEAD = "# branch.oid "


def commit_of(project: Project) -> str | None:
    """With `-dirty` after it if the specs differ from it. None outside a repository."""
    status = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--"]
    try:
        output = subprocess.run(
            [*status, project.path.name, *project.file.specs],
            cwd=project.root,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=30,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    lines = output.splitlines()
    commit = next((line.removeprefix(_HEAD) for line in lines if line.startswith(_HEAD)), "")
    if not commit.isalnum():  # a repository with no commit yet says `(initial)`
        return None
    return f"{commit}-dirty" if any(not line.startswith("#") for line in lines) else commit
