"""Specs for the objects that SQL scripts make."""

from functools import partial
from pathlib import Path

from lely.errors import LelyError
from stevin.adoption.replay import Replayed
from stevin.adoption.spec_folder import Imported, SpecFolder
from stevin.model import Relation
from stevin.specs.loader import owners_for
from stevin.specs.owners import owner_of
from stevin.specs.project import Project, Target
from stevin.specs.unmanaged_keys import without_aspects


def import_scripts(
    project: Project,
    target: Target,
    replayed: Replayed,
    *,
    folder: Path | None = None,
    force: bool = False,
) -> Imported:
    """Write a YAML spec for each object that `replay` gave. Only `force` replaces a file."""
    specs = SpecFolder(project, target, folder, force=force, scripts=frozenset(replayed.files))
    specs.result.left_out += replayed.left_out
    specs.result.skipped |= replayed.unknown
    owners = owners_for(project, target)
    for key, relation in sorted(replayed.objects.items()):
        if owner := owner_of(key, owners):
            specs.result.skipped[key] = f"it belongs to {owner}"
            continue
        spec = without_aspects(relation, project.not_managed)
        specs.add(spec, partial(_check_says_all, spec))
    return specs.result


def _check_says_all(spec: Relation, reread: Relation) -> None:
    lost = [name for name in spec.__struct_fields__ if getattr(spec, name) != getattr(reread, name)]
    if lost:
        raise LelyError(f"its spec would not keep its {lost[0].replace('_', ' ')}")
