"""numpy's .npz, and R's .rds and .RData."""

import bz2
import gzip
import io
import lzma
import math
import re
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pybugs.data.entry import MAX_FILE_BYTES, Entry, Group, check_cells
from pybugs.data.labels import labelled
from pybugs.data.r_values import DataFrame, Members
from pybugs.errors import BugsError
from pybugs.extras import need

ZIP_START = b"PK\x03\x04"
# What R wraps its files in, by the first bytes.
UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# Unpacked: a workspace, or one object in binary or in ASCII, which begins with R's versions.
R_START = re.compile(rb"RD[ABX][23]\r?\n|X\n\0\0|A\s+[23]\s+\d{6}\s+\d{6}\s")
NUMBERS, CODE = ("LGL", "INT", "REAL"), ("CLO", "LANG", "ENV", "BUILTIN", "SPECIAL", "S4")
# Fitted models hold R's base namespace and unbound value, at which rdata's parser would stop.
UNKNOWN_MARKERS = (250, 252)


def is_r_binary(content: bytes) -> bool:
    return content.startswith(tuple(UNPACKERS)) or bool(R_START.match(content))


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
    for marker in UNKNOWN_MARKERS:
        with suppress(ValueError):  # a later rdata may know it
            rdata.parser.RObjectType.MISSINGARG._add_value_alias_(marker)

    def counted(kind: bytes, state: Any) -> Any:
        """R saves a range such as 1:1e12 as its length, start and step."""
        nonlocal cells
        cells += state.value[0] if kind.startswith(b"compact") else 0
        check_cells(cells)
        return expanders[kind](state)

    def text(node: Any) -> Any:
        """Strings, in the encoding that the file names."""
        return rdata.conversion.convert(replace(parsed, object=node))

    try:
        with warnings.catch_warnings(action="ignore"):  # about file names and encodings
            guarded = {kind: partial(counted, kind) for kind in expanders}
            parsed = rdata.parser.parse_data(
                _unpack(path, content), altrep_constructor_dict=guarded
            )
            found = _r_value(parsed.object, text, str(path))
    except BugsError:
        raise
    except Exception as error:  # rdata has no error type of its own
        reason = f"{path} cannot be read as .rds or .RData ({error}); unpack it if it is compressed"
        raise BugsError(reason) from None
    return found if isinstance(found, Members) else [Entry(path.stem, found, str(path))]


def _pairs(node: Any, text: Callable[[Any], Any]) -> dict[str, Any]:
    """The members of a workspace, or the attributes of an object."""
    pairs = {}
    while node is not None and node.info.type.name == "LIST":
        pairs[text(node.tag)], node = node.value
    return pairs


def _is_code(node: Any) -> bool:
    """A function or a formula, or a fitted model, which is a list with a class that holds one."""
    kind = node.info.type.name
    if kind == "VEC" and node.info.object:
        return any(member.info.type.name in CODE for member in node.value)
    return kind in CODE


def _r_value(node: Any, text: Callable[[Any], Any], origin: str) -> Any:
    """rdata's own conversion fails on a whole file for one object that pandas cannot hold."""
    kind, attributes = node.info.type.name, _pairs(node.attributes, text)
    classes = list(text(attributes["class"])) if "class" in attributes else []
    if kind in NUMBERS and "integer64" not in classes:
        values = np.ma.filled(np.ma.asarray(node.value).astype(float), np.nan)
        if "dim" in attributes:
            values = values.reshape(attributes["dim"].value, order="F")
        elif values.size == 1:  # R has no scalars
            values = values.reshape(())
        axes = (
            attributes["dimnames"].value if "dimnames" in attributes else [attributes.get("names")]
        )
        levels, *labels = (
            list(map(str, text(one))) if one and one.info.type.name == "STR" else None
            for one in (attributes.get("levels"), *axes)
        )
        return labelled(values, levels, labels)
    if kind == "LIST":
        members = list(_pairs(node, text).items())
    elif kind == "VEC":
        names = text(attributes["names"]) if "names" in attributes else [""] * len(node.value)
        members = list(zip(map(str, names), node.value))
    elif kind == "STR":
        return np.squeeze(text(node))
    else:
        return BugsError(f"{origin}: an R object of the kind {[*classes, kind][0]} is not data")
    return (DataFrame if "data.frame" in classes else Members)(
        Entry(name, _r_value(member, text, origin), origin)
        for name, member in members
        if not _is_code(member)
    )


def _unpack(path: Path, content: bytes) -> bytes:
    for start, unpacker in UNPACKERS.items():
        if content.startswith(start):
            file, unpacked = unpacker(io.BytesIO(content)), io.BytesIO()
            while unpacked.write(file.read(2**24)):
                if unpacked.tell() > MAX_FILE_BYTES:
                    raise BugsError(f"{path} unpacks to more than {MAX_FILE_BYTES // 10**6} MB")
            return unpacked.getvalue()
    return content
