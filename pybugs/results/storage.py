"""Saving records and reading them back: `.nc` files, exports and checkpoints."""

import importlib.util
import itertools
import logging
import os
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pybugs.engine.record import Record
from pybugs.engine.stores import MOST_BYTES_IN_MEMORY, claim
from pybugs.errors import BugsError
from pybugs.extras import need
from pybugs.results import export
from pybugs.results.archive import packed, trace_key, unpacked
from pybugs.results.files import atomic, check_writable

PathLike = str | os.PathLike[str]
CHECKPOINT = ".checkpoint"
_EXPORTS = {".npz": export.write_npz, ".csv": export.write_csv}
_OWN_GROUP = "pybugs"
_NETCDF_OVERHEAD = 2**26  # bytes, generously

log = logging.getLogger("pybugs")


def is_netcdf(path: Path) -> bool:
    return path.suffix.lower() == ".nc"


def checkpoint_of(out: Path) -> Path:
    return out.with_name(out.name + CHECKPOINT)


def _netcdf_library() -> Any:
    if sys.version_info >= (3, 15) and not importlib.util.find_spec("h5py"):
        raise BugsError(
            ".nc files need Python 3.14, with the [arviz] extra of pybugs: they use h5py, which has"
            " no build for later Pythons yet. Draws can be written to .npz or .csv on any Python"
        )
    need("h5py", "arviz")
    need("h5netcdf", "arviz")
    return need("xarray", "arviz")


def check_out(out: PathLike) -> Path:
    """Refuse a destination that could not be written at the end."""
    path = Path(out).expanduser()
    if is_netcdf(path):
        _netcdf_library()
    elif path.suffix.lower() not in _EXPORTS:
        raise BugsError(f"cannot tell how to write {path}; end its name with .nc, .npz or .csv")
    check_writable(path)
    return path


def check_apart(out: PathLike, inputs: Any) -> None:
    """Refuse to write over a file among the inputs, which may be nested lists of anything."""
    if isinstance(inputs, list | tuple):
        for one in inputs:
            check_apart(out, one)
    elif isinstance(inputs, str | os.PathLike) and os.path.isfile(inputs) and os.path.isfile(out):
        if os.path.samefile(inputs, out):
            raise BugsError(f"{out} is an input of this run; write the draws to another file")


def save(record: Record, path: Path, log_likelihood: Mapping[str, np.ndarray] | None) -> None:
    with atomic(path) as file:
        if is_netcdf(path):
            tree = _tree(record, log_likelihood)
            if tree.nbytes > MOST_BYTES_IN_MEMORY:
                claim(file, tree.nbytes + _NETCDF_OVERHEAD, path.parent)
                file.truncate(0)
                tree.to_netcdf(file, engine="h5netcdf")
            else:  # HDF5 can crash where a write to the disk fails
                file.write(tree.to_netcdf(engine="h5netcdf"))
        else:
            _EXPORTS[path.suffix.lower()](record, file)


def _tree(record: Record, log_likelihood: Mapping[str, np.ndarray] | None) -> Any:
    xarray, groups = _netcdf_library(), export.to_groups(record, log_likelihood)
    header, arrays = packed(record)
    # Draws that the posterior group holds in a form that can be read back are not stored twice.
    places = {monitor: at for at, monitor in enumerate([*record.monitors, *record.derived])}
    links = {}
    for monitor, name in zip(export.exported(record), groups.get("posterior", ())):
        width = groups["posterior"][name][0, 0].size
        if width in (monitor.known.size, len(monitor.moving)):
            links[trace_key(places[monitor])] = name
    own = {
        key: ([f"{key}_{axis}" for axis in range(array.ndim)], array)
        for key, array in arrays.items()
        if key not in links
    }
    groups[_OWN_GROUP] = xarray.Dataset(own, attrs={"header": header, **links})
    return xarray.DataTree.from_dict(groups)


def _read_netcdf(path: Path) -> Record:
    with _netcdf_library().open_datatree(path, engine="h5netcdf", decode_cf=False) as tree:
        links = dict(tree[_OWN_GROUP].attrs)
        header = links.pop("header")
        arrays = {key: array.values for key, array in tree[_OWN_GROUP].variables.items()}
        for key, name in links.items():
            draws = tree["posterior"].variables[name].values
            arrays[key] = draws.reshape(*draws.shape[:2], -1)
    return unpacked(header, arrays)


def save_checkpoint(record: Record, out: Path) -> None:
    """Needs no extra, whatever `out` is."""
    header, arrays = packed(record)
    with atomic(checkpoint_of(out)) as file:
        export.write_arrays(file, [("header", np.array(header.encode())), *arrays.items()])


def _read_checkpoint(path: Path) -> Record:
    with np.load(path, allow_pickle=False) as arrays:
        return unpacked(arrays["header"].item().decode(), arrays)


def read(path: Path) -> Record:
    """From a saved fit or a checkpoint."""
    if not path.is_file():
        raise BugsError(f"cannot read {path}: there is no such file")
    if path.suffix.lower() in _EXPORTS:
        raise BugsError(f"{path} holds draws only; a fit can be read back from a .nc file")
    try:
        return _read_checkpoint(path) if CHECKPOINT in path.suffixes else _read_netcdf(path)
    except (
        OSError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
        zipfile.BadZipFile,
    ) as error:
        raise BugsError(f"{path} is not a fit that pybugs saved, or is damaged ({error})") from None


def _may_have_draws(checkpoint: Path) -> bool:
    try:
        return read(checkpoint).length > 0
    except BugsError:
        return True


def set_aside_checkpoint(out: Path) -> None:
    """Starting a killed run again, instead of resuming it, must not destroy its draws."""
    checkpoint = checkpoint_of(out)
    if checkpoint.is_file() and _may_have_draws(checkpoint):
        names = (out.with_name(f"{out.stem}-{n}{out.suffix}") for n in itertools.count(1))
        other = next(name for name in names if not (name.exists() or checkpoint_of(name).exists()))
        checkpoint.rename(checkpoint_of(other))
        log.warning("warning: an earlier run left a checkpoint; to go on: pybugs resume %s", other)
