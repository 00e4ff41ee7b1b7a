"""One run at a time for a project and target on this machine."""

import hashlib
from contextlib import AbstractContextManager
from pathlib import Path

from lely.toolkit.files import ignored_folder
from lely.toolkit.locks import exclusive


def locked(root: Path, target: str) -> AbstractContextManager[None]:
    name = hashlib.sha256(target.encode(errors="replace")).hexdigest()[:16]
    return exclusive(
        ignored_folder(root / ".lely") / f"{name}.lock",
        f"another run of this project is changing target '{target}'",
    )
