"""The project that `lely init` writes."""

from pathlib import Path

from lely.errors import LelyError, Place
from lely.project import registry
from lely.project.config import configs_in
from lely.toolkit.files import read_bytes, write_new_files


def write_starter(folder: Path) -> list[Path]:
    """Copy the folder that a `lely.starters` entry point gives, or else the core's own."""
    offered = registry.installed(registry.STARTERS)
    own = Path(__file__).parent.parent / "starter"
    source: Path = registry.load(offered[0], registry.STARTERS, folder) if offered else own
    files = {
        folder / file.relative_to(source): file
        for file in sorted(source.rglob("*"))
        if file.is_file() and "__pycache__" not in file.parts
    }
    taken = [path for path in files if path.exists() or path.is_symlink()] or configs_in(folder)
    if taken:
        raise LelyError(
            "this file is here already, so nothing was written",
            place=Place(str(taken[0])),
            suggestion="Name a new folder: `lely init demo`.",
        )
    write_new_files({path: read_bytes(file) for path, file in files.items()})
    return list(files)
