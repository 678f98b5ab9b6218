"""Keeping a command's standard output for its result, and its temporary files in one folder."""

import faulthandler
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from dfpn.session import session
from dfpn_core.errors import RunError, UserError

if TYPE_CHECKING:
    from dfpn_components.context import Context

_ERRORS_SHOWN = 20


@contextmanager
def working() -> Iterator[None]:
    """Around a call of the API. What libraries print goes to standard error."""
    from dfpn_components.storage.scratch import scratch_folder

    with (
        scratch_folder() as scratch,
        _as_temporary_folder(scratch),
        _without_native_chatter(scratch / "chatter"),
        redirect_stdout(sys.stderr),
    ):
        yield


@contextmanager
def working_context() -> Iterator["Context"]:
    """For a command that calls a step itself."""
    with working(), session() as context:
        yield context


def raise_for_inputs(errors: list[str]) -> None:
    """Once the inputs that could be read have their results."""
    if errors:
        more = [f"And {len(errors) - _ERRORS_SHOWN} more."] * (len(errors) > _ERRORS_SHOWN)
        raise UserError("\n".join([*errors[:_ERRORS_SHOWN], *more, "The other files are done."]))


@contextmanager
def _as_temporary_folder(folder: Path) -> Iterator[None]:
    from dfpn_components.storage.scratch import scratch_variables

    before = os.environ.get("TMPDIR"), tempfile.tempdir
    os.environ |= scratch_variables(folder)
    tempfile.tempdir = str(folder)
    try:
        yield
    finally:
        tempfile.tempdir = before[1]
        if before[0] is None:
            del os.environ["TMPDIR"]
        else:
            os.environ["TMPDIR"] = before[0]


@contextmanager
def _without_native_chatter(file: Path) -> Iterator[None]:
    """libjpeg and its like write straight to descriptor 2. That is shown only with a crash."""
    if sys.stderr is not sys.__stderr__:
        yield
        return
    # It stays open, since loggers that are made meanwhile keep it.
    real = os.fdopen(os.dup(2), "w", 1, errors="backslashreplace")
    with file.open("wb") as sink:
        os.dup2(sink.fileno(), 2)
        faulthandler.enable(real)
        try:
            with redirect_stderr(real):
                yield
        except Exception as error:
            if not isinstance(error, UserError | RunError | OSError):
                real.write(file.read_text(errors="replace"))
            raise
        finally:
            faulthandler.disable()
            os.dup2(real.fileno(), 2)
