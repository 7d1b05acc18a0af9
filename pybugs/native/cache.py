"""Compiled routines on disk. A cache that is damaged or cannot be written only costs time."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

DIGEST_BYTES = 32


def folder() -> Path:
    return Path(os.environ.get("PYBUGS_CACHE") or platformdirs.user_cache_dir("pybugs"))


def read(key: str) -> bytes | None:
    try:
        stored = (folder() / key).read_bytes()
    except OSError:
        return None
    digest, content = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == digest else None


def write(key: str, content: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            draft = Path(scratch, key)
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(folder() / key)
