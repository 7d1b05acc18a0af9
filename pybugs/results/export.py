"""Draws in the layouts of other tools: arrays by variable, columns by node, and ArviZ's groups."""

import csv
import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, BinaryIO

import numpy as np

from pybugs.engine.monitors import Monitor
from pybugs.engine.record import DIVERGENCES, WORK_DONE, Record
from pybugs.engine.stores import Trace
from pybugs.extras import need
from pybugs.results.archive import FORMAT

_MOST_REPEATED_CELLS = 200  # larger constants are not repeated for each draw, unless asked for
_CSV_BLOCK_VALUES = 2**18
_INDEX = ("chain", "draw")


class LogLikelihood(dict[str, np.ndarray]):
    """Arrays by variable. Where one lists the observations, `indices` has theirs by axis."""

    def __init__(self) -> None:
        self.indices: dict[str, dict[int, list[int]]] = {}


def exported(record: Record) -> dict[Monitor, np.ndarray]:
    """The monitors that have draws, each with those of its moving cells."""
    all_constants = record.settings.monitor is not None or record.length == 1
    return {
        monitor: monitor.store.draws
        for monitor in [*record.monitors, *record.derived]
        if isinstance(monitor.store, Trace)
        and (len(monitor.moving) or all_constants or monitor.known.size <= _MOST_REPEATED_CELLS)
    }


def _unreserved(name: str) -> str:
    """A model may well have a variable called `chain`."""
    return f"{name}_" if name in _INDEX else name


def _column_names(monitors: Iterable[Monitor]) -> list[str]:
    return [_unreserved(label) for monitor in monitors for label in monitor.labels(monitor.listed)]


def _columns(stored: Mapping[Monitor, np.ndarray], chain: int, draws: range) -> np.ndarray:
    rows = np.s_[chain : chain + 1, draws.start : draws.stop]
    parts = [monitor.at(monitor.listed, own[rows])[0] for monitor, own in stored.items()]
    return np.concatenate([np.empty((len(draws), 0)), *parts], axis=1)


def write_arrays(file: BinaryIO, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """As `np.savez` does, which cannot take the name `file` and needs all arrays at once."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def write_npz(record: Record, file: BinaryIO) -> None:
    write_arrays(file, ((m.name, m.spread(draws)) for m, draws in exported(record).items()))


def write_csv(record: Record, file: BinaryIO) -> None:
    stored, text = exported(record), io.TextIOWrapper(file, "utf-8", newline="")
    writer, names = csv.writer(text, lineterminator="\n"), _column_names(stored)
    writer.writerow([*_INDEX, *names])
    step = max(1, _CSV_BLOCK_VALUES // (len(names) + 1))
    for chain in range(record.settings.chains):
        for start in range(0, record.length, step):
            draws = range(record.length)[start : start + step]
            rows = _columns(stored, chain, draws).tolist()
            writer.writerows([chain + 1, draw + 1, *row] for draw, row in zip(draws, rows))
    text.detach()


def to_pandas(record: Record) -> Any:
    pandas, stored = need("pandas", "arviz"), exported(record)
    chains, draws = range(record.settings.chains), range(record.length)
    index = pandas.MultiIndex.from_product(
        [np.array(chains) + 1, np.array(draws) + 1], names=_INDEX
    )
    values = np.concatenate([_columns(stored, chain, draws) for chain in chains])
    return pandas.DataFrame(values, index, _column_names(stored))


def _variable(name: str, values: np.ndarray, leading: tuple[str, ...] = _INDEX) -> tuple[str, Any]:
    """With coordinates from 1, so that ArviZ's labels are those of the model."""
    sizes = values.shape[len(leading) :]
    own = {f"{name}_dim_{axis}": np.arange(1, size + 1) for axis, size in enumerate(sizes)}
    coordinates = {**dict(zip(leading, map(np.arange, values.shape))), **own}
    return _unreserved(name), need("xarray", "arviz").DataArray(values, coordinates, [*coordinates])


def _posterior(record: Record) -> Iterator[tuple[str, Any]]:
    for monitor, draws in exported(record).items():
        if monitor.known.size <= max(10 * len(monitor.listed), _MOST_REPEATED_CELLS):
            yield _variable(monitor.name, monitor.spread(draws))
        else:  # a few cells of a large array, such as missing responses
            name, array = _variable(monitor.name, monitor.at(monitor.listed, draws))
            cells = [label[len(monitor.name) + 1 : -1] for label in monitor.labels(monitor.listed)]
            yield name, array.assign_coords({array.dims[2]: cells})


def _log_likelihood(record: Record, arrays: Mapping[str, np.ndarray]) -> Iterator[tuple[str, Any]]:
    indices = arrays.indices if isinstance(arrays, LogLikelihood) else {}
    for name, values in arrays.items():
        key, array = _variable(name, values)
        if own := indices.get(name):
            labels, (first, *others) = record.recipe.labels, own
            texts = zip(*(labels.at(name, axis, along) for axis, along in own.items()))
            named = others or labels.along(name, first)
            array[array.dims[2]] = list(map(",".join, texts)) if named else own[first]
        yield key, array


def to_groups(record: Record, log_likelihood: Mapping[str, np.ndarray] | None) -> dict[str, Any]:
    """ArviZ's groups, as xarray data sets."""
    about = {
        "inference_library": "pybugs",
        "inference_library_version": record.release,
        "format_version": FORMAT,
        "model": record.recipe.source.text.replace("\0", " "),
        "seed": record.settings.seed if record.settings.seed < 2**63 else str(record.settings.seed),
        "prior_only": int(record.prior_only),
        "settings": json.dumps(asdict(record.settings)),
    }
    statistics = {"diverging": record.per_draw(DIVERGENCES) > 0, "work": record.per_draw(WORK_DONE)}
    constant = {name: a for name, a in record.recipe.data.items() if name not in record.observed}
    groups = {
        "posterior": dict(_posterior(record)),
        "sample_stats": dict(_variable(*item) for item in statistics.items()),
        "log_likelihood": dict(_log_likelihood(record, log_likelihood or {})),
        "observed_data": dict(_variable(*item, ()) for item in record.observed.items()),
        "constant_data": dict(_variable(n, a, ()) for n, a in constant.items() if _is_name(n)),
    }
    xarray = need("xarray", "arviz")
    return {
        group: xarray.Dataset({n: _labelled(record, n, a) for n, a in own.items()}, attrs=about)
        for group, own in groups.items()
        if own
    }


def _labelled(record: Record, name: str, array: Any) -> Any:
    """With the user's labels for coordinates, if the array has the shape of its variable."""
    labels, dims = record.recipe.labels, [dim for dim in array.dims if dim not in _INDEX]
    shape = tuple(array.sizes[dim] for dim in dims)
    whole = record.observed.get(name)
    if whole is not None and whole.shape != shape:
        return array
    for axis, dim in enumerate(dims):
        if labels.along(name, axis) and array[dim].dtype.kind == "i":
            texts = labels.at(name, axis, array[dim].values.tolist())
            array = array.assign_coords({dim: [text.replace("\0", " ") for text in texts]})
    return array


def _is_name(name: str) -> bool:
    """Data that the model does not use may be called anything."""
    return name.replace(".", "_").isidentifier() and not name.startswith(".")


def to_arviz(
    record: Record, log_likelihood: Mapping[str, np.ndarray] | None,
    further: Mapping[str, Mapping[str, np.ndarray]],
) -> Any:  # fmt: skip
    """`further` has more groups, each with its draws by variable."""
    xarray, groups = need("xarray", "arviz"), to_groups(record, log_likelihood)
    for group, arrays in further.items():
        own = (_variable(*item) for item in arrays.items())
        groups[group] = xarray.Dataset({n: _labelled(record, n, a) for n, a in own})
    return xarray.DataTree.from_dict(groups)
