"""An exception from someone else's code as an error that names their file and line."""

import os
import traceback
from collections.abc import Iterable
from pathlib import Path

from lely.errors import ContractError, LelyError, Place
from lely.toolkit.files import shown

SERIAL_HINT = "Steps are planned on threads. Give this class `serial = True`."
_OURS = f"{Path(__file__).parent.parent}{os.sep}"


def as_error(error: BaseException, files: Iterable[Path]) -> LelyError:
    """`files` hold the code that was called. The place is its last line in their folders."""
    if isinstance(error, LelyError) and not isinstance(error, ContractError):
        return error
    place = _last_place(error, [f"{file.parent}{os.sep}" for file in files])
    if isinstance(error, ContractError):
        return ContractError(error.message, place=place, suggestion=error.suggestion)
    if isinstance(error, SyntaxError) and error.filename:
        place = Place(shown(Path(error.filename)), error.lineno, error.offset)
        return LelyError(f"SyntaxError: {error.msg}", place=place, code="bug")
    if isinstance(error, ValueError) and "only works in main thread" in str(error):
        return ContractError("it sets a signal handler", place=place, suggestion=SERIAL_HINT)
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return LelyError(message, place=place, suggestion="--debug shows the traceback.", code="bug")


def _last_place(error: BaseException, folders: list[str]) -> Place | None:
    places = [
        Place(shown(Path(file)), line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        for folder in folders
        if (file := frame.f_code.co_filename).startswith(folder)
        and not file.startswith(_OURS)
        and "site-packages" not in file.removeprefix(folder)
    ]
    return places[-1] if places else None
