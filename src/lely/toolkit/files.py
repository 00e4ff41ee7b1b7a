"""Reading files within a limit, and writing them whole or not at all."""

import os
from collections.abc import Mapping
from pathlib import Path

from lely.errors import LelyError, Place

MAX_FILE_BYTES = 16 << 20


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    chunks: list[bytes] = []
    try:
        with path.open("rb") as file:
            while chunk := file.read(1 << 16):
                chunks.append(chunk)
                if len(chunks) << 16 > limit:
                    message = f"the file is larger than {limit >> 20} MiB"
                    raise LelyError(message, place=Place(shown(path)), code="file")
    except (OSError, ValueError) as error:
        raise _failed("read the file", path, error) from None
    return b"".join(chunks)


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in order and without hidden names. It is empty if it is missing."""
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if name[0] != "."]  # noqa: PTH208
    except (OSError, ValueError) as error:
        if isinstance(error, FileNotFoundError) and not folder.is_symlink():
            return []
        raise _failed("read the folder", folder, error) from None


def write_file(path: Path, content: str | bytes, end: bytes = b"") -> None:
    """Replace a file, or a link to one, atomically. A device or a pipe is written to."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    draft = path.parent / f".lely-{os.urandom(6).hex()}.tmp"
    try:
        if path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file()):
            path.write_bytes(data + end)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                if path.exists():
                    draft.chmod(path.stat().st_mode)
                file.writelines((data, end))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _failed("write the file", path, error) from None


def write_new_files(files: Mapping[Path, str | bytes]) -> None:
    """All or none, so that a second try finds nothing in its way. None of them may exist yet."""
    try:
        for path, content in files.items():
            write_file(path, content)
    except BaseException:
        for path in filter(os.path.isfile, files):
            path.unlink()
        raise


def ignored_folder(path: Path) -> Path:
    """Make a folder for generated files, which git then ignores."""
    if not (path / ".gitignore").exists():
        write_file(path / ".gitignore", "*\n")
    return path


def shown(path: Path) -> str:
    """A path as messages give it: from the working folder, where it lies below that."""
    return str(path).removeprefix(os.path.join(os.getcwd(), ""))  # noqa: PTH109, PTH118  (faster)


def _failed(what: str, path: Path, error: OSError | ValueError) -> LelyError:
    message = f"cannot {what}: {getattr(error, 'strerror', 'its name holds a null character')}"
    return LelyError(message, place=Place(shown(path)), code="file")
