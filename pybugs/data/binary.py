"""numpy's .npz, and R's .rds and .RData."""

import bz2
import gzip
import io
import lzma
import math
import warnings
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pybugs.data.entry import MAX_FILE_BYTES, Entry, Group, check_cells
from pybugs.data.objects import is_frame
from pybugs.data.r_values import Columns, Members
from pybugs.errors import BugsError
from pybugs.extras import need

ZIP_START = b"PK\x03\x04"
# What R wraps its files in, by the first bytes.
UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
R_STARTS = (*UNPACKERS, b"RDX2\n", b"RDX3\n", b"X\n\0\0")


def read_npz(path: Path, content: bytes) -> Group:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if not all(member.filename.endswith(".npy") for member in members):
                raise BugsError(f"{path} is a spreadsheet or an archive; save the data as CSV")
            check_cells(sum(member.file_size for member in members) // 8)
            return [
                Entry(m.filename.removesuffix(".npy"), _array(path, archive, m), str(path))
                for m in members
            ]
    except BugsError:
        raise
    except Exception as error:  # damage surfaces in zipfile, zlib or numpy, as many types
        raise BugsError(f"{path} cannot be read as .npz: {error}") from None


def _array(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    with archive.open(member) as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = header(file)
        if dtype.hasobject:
            return BugsError(f"{path}: {member.filename} holds pickled objects, not numbers")
        check_cells(math.prod(shape))
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def read_r_binary(path: Path, content: bytes) -> Group:
    rdata, cells = need("rdata", "r"), 0
    expanders = rdata.parser.DEFAULT_ALTREP_MAP

    def counted(kind: bytes, state: Any) -> Any:
        """R saves a range such as 1:1e12 as its length, start and step."""
        nonlocal cells
        cells += state.value[0] if kind.startswith(b"compact") else 0
        check_cells(cells)
        return expanders[kind](state)

    try:
        with warnings.catch_warnings(action="ignore"):  # about classes that it has no type for
            guarded = {kind: partial(counted, kind) for kind in expanders}
            parsed = rdata.parser.parse_data(
                _unpack(path, content), altrep_constructor_dict=guarded
            )
            found = _without_code(parsed, rdata.conversion.convert)
    except BugsError:
        raise
    except Exception as error:  # rdata has no error type of its own
        reason = f"{path} cannot be read as .rds or .RData ({error}); unpack it if it is compressed"
        raise BugsError(reason) from None
    found = _members(found, str(path))
    return found if isinstance(found, Members) else [Entry(path.stem, found, str(path))]


def _without_code(parsed: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert a file, but not the functions and formulas that a saved workspace also holds."""
    node, objects = parsed.object, {}
    if node.info.type.name != "LIST":
        return convert(parsed)
    while node.info.type.name == "LIST":
        name, (value, node) = convert(replace(parsed, object=node.tag)), node.value
        if value.info.type.name not in ("CLO", "LANG", "ENV", "BUILTIN", "SPECIAL"):
            objects[name] = convert(replace(parsed, object=value))
    return objects


def _unpack(path: Path, content: bytes) -> bytes:
    for start, unpacker in UNPACKERS.items():
        if content.startswith(start):
            file, unpacked = unpacker(io.BytesIO(content)), io.BytesIO()
            while unpacked.write(file.read(2**24)):
                if unpacked.tell() > MAX_FILE_BYTES:
                    raise BugsError(f"{path} unpacks to more than {MAX_FILE_BYTES // 10**6} MB")
            return unpacked.getvalue()
    return content


def _members(value: Any, origin: str) -> Any:
    if isinstance(value, Mapping) or is_frame(value):
        kind = Columns if is_frame(value) else Members
        return kind(Entry(str(k), _members(v, origin), origin) for k, v in value.items())
    if isinstance(value, list):
        return Members(Entry("", _members(item, origin), origin) for item in value)
    if getattr(value, "dtype", None) == "category":
        return value  # a factor
    # R has no scalars.
    return value.reshape(()) if isinstance(value, np.ndarray) and value.shape == (1,) else value
