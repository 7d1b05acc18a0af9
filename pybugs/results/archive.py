"""A record as a JSON header and named arrays: what saved fits and checkpoints both hold.

Later releases must read all that this one writes. Add keys freely, and raise FORMAT only when an
older release would misread the file.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from pybugs.data.labels import Labels
from pybugs.engine.built import Recipe
from pybugs.engine.chains import Position
from pybugs.engine.findings import Findings, Ridge
from pybugs.engine.monitors import FIXED, Monitor
from pybugs.engine.record import Record, StateLayout
from pybugs.engine.settings import Settings
from pybugs.engine.stores import RunningSums, Trace
from pybugs.errors import BugsError, Source

FORMAT = 1
_PLAIN = (
    "release", "notes", "improper", "overflowed", "length", "goal", "finished", "stuck", "seconds",
    "cpu_seconds", "positions_at", "unknowns_order", "prior_only", "unfollowed", "top_level",
    "derivations", "labelled",
)  # fmt: skip


def trace_key(monitor: int) -> str:
    return f"monitor{monitor}_trace"


def packed(record: Record) -> tuple[str, dict[str, np.ndarray]]:
    """Users' names stay in the header, so that no file format has a say in them."""
    recipe, arrays = record.recipe, {"unmoved": record.unmoved}

    def put(group: str, named: Mapping[str, np.ndarray]) -> list[str]:
        arrays.update({f"{group}_{at}": array for at, array in enumerate(named.values())})
        return list(named)

    header = {key: getattr(record, key) for key in _PLAIN} | {
        "format": FORMAT,
        "source": asdict(recipe.source),
        "data_seed": recipe.data_seed,
        "deviance": recipe.deviance,
        "ranges_as_bugs": recipe.ranges_as_bugs,
        "labels": asdict(recipe.labels),
        "settings": asdict(record.settings),
        "layout": record.layout and asdict(record.layout),
        "findings": asdict(record.findings),
        "ridges": [asdict(ridge) for ridge in record.ridges],
        "monitors": [monitor.name for monitor in record.monitors],
        "derived": [monitor.name for monitor in record.derived],
        "data": put("data", recipe.data),
        "observed": put("observed", record.observed),
        "extras": put("extra", {key: trace.draws for key, trace in record.extras.items()}),
        "inits": [put(f"inits{at}", inits) for at, inits in enumerate(record.inits)],
        "positions": [put(f"chain{at}", vars(one)) for at, one in enumerate(record.positions)],
    }
    for at, monitor in enumerate([*record.monitors, *record.derived]):
        for part in ("known", "listed", "roles"):
            arrays[f"monitor{at}_{part}"] = getattr(monitor, part)
        if isinstance(monitor.store, Trace):
            arrays[trace_key(at)] = monitor.store.draws
        else:
            arrays[f"monitor{at}_sums"] = monitor.store.values
    return json.dumps(header), arrays


def unpacked(text: str, arrays: Mapping[str, np.ndarray]) -> Record:
    header = json.loads(text)
    if header["format"] > FORMAT:
        raise BugsError(
            f"pybugs {header['release']} saved this in a newer format; upgrade to read it"
        )

    def get(group: str, names: list[str]) -> dict[str, np.ndarray]:
        return {name: arrays[f"{group}_{at}"] for at, name in enumerate(names)}

    def built(kind: Any, values: Mapping[str, Any]) -> Any:
        return kind(**{field.name: values[field.name] for field in fields(kind)})

    length, monitors = header["length"], []
    for at, name in enumerate([*header["monitors"], *header.get("derived", [])]):
        known, listed, roles = (
            arrays[f"monitor{at}_{key}"] for key in ("known", "listed", "roles")
        )
        store: Trace | RunningSums
        if f"monitor{at}_sums" in arrays:
            store = RunningSums(np.ascontiguousarray(arrays[f"monitor{at}_sums"], float), length)
        else:
            store = Trace(arrays[trace_key(at)], length)
        monitor = Monitor(name, known, listed, roles, store)
        if store.values.shape[2] != len(monitor.moving):  # it is there in the variable's shape
            store.values = store.values[:, :, monitor.moving]
        monitors.append(monitor)
    monitors, derived = monitors[: len(header["monitors"])], monitors[len(header["monitors"]) :]
    header = {"top_level": [], "derivations": []} | header
    random = any((monitor.roles != FIXED).any() for monitor in monitors)
    header.setdefault("prior_only", random and not header["observed"])  # 0.1.0 did not save it
    header.setdefault("unfollowed", "")
    header.setdefault("labelled", [])
    source, data = built(Source, header["source"]), get("data", header["data"])
    labels = Labels(**header.get("labels", {}))
    return Record(
        recipe=Recipe(
            source,
            data,
            header["data_seed"],
            header["deviance"],
            labels,
            header.get("ranges_as_bugs", True),
        ),
        settings=built(Settings, header["settings"]),
        inits=[get(f"inits{at}", names) for at, names in enumerate(header["inits"])],
        monitors=monitors,
        derived=derived,
        observed=get("observed", header["observed"]),
        extras={key: Trace(a, length) for key, a in get("extra", header["extras"]).items()},
        layout=header["layout"] and built(StateLayout, header["layout"]),
        positions=[
            built(Position, get(f"chain{at}", p)) for at, p in enumerate(header["positions"])
        ],
        findings=Findings.from_dict(header.get("findings", {})),  # 0.1.0 did not search
        ridges=[built(Ridge, ridge) for ridge in header.get("ridges", [])],
        unmoved=arrays["unmoved"],
        **{key: header[key] for key in _PLAIN},
    )
