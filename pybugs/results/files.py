"""Writing files whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pybugs.errors import BugsError


@contextlib.contextmanager
def _draft_for(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".pybugs-{secrets.token_hex(6)}.tmp")
    try:
        if path.exists() and not path.is_file():
            raise BugsError(f"cannot write {path}: it is not a regular file")
        if path.exists() and not os.access(path, os.W_OK):
            raise BugsError(f"cannot write {path}: it is read-only")
        yield draft
    except OSError as error:
        raise BugsError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file, which replaces `path` once it is complete and on the disk."""
    target = Path(os.path.realpath(path))
    with _draft_for(target) as draft:
        with draft.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse now what `atomic` would refuse after the work is done."""
    with _draft_for(Path(os.path.realpath(path))) as draft:
        draft.write_bytes(b"?")
