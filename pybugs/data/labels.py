"""Names for the positions along arrays, so that `a[3]` can be shown and asked for as `a[north]`."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from pybugs.errors import BugsError, suggestion

type AxisLabels = list[list[str] | None]  # for each axis of an array

_INDEX = re.compile(r"""\s*("(?:[^"\\]|\\.)*"|'[^']*'(?=\s*(?:,|$))|[^,]*?)\s*(?:,|$)""")
_NUMBERS = re.compile(r"[-+\d\s:()]*")


class Labelled(np.ndarray):
    """Numbers from a reader, with the levels that they stand for or the labels of their axes."""

    levels: list[str] | None = None
    axes: AxisLabels | None = None


def labelled(values: np.ndarray, levels: list[str] | None, axes: AxisLabels) -> Labelled:
    array = values.view(Labelled)
    array.levels, array.axes = levels, axes
    return array


class TextCells(BugsError):
    """The value of a column of text. It is raised unless the model uses the column as an index."""

    cells: np.ndarray

    @classmethod
    def holding(cls, cells: np.ndarray, refusal: BugsError) -> TextCells:
        text = cls(*refusal.args)
        text.cells = cells
        return text


@dataclass(frozen=True)
class Labels:
    """`axes` follows from the other fields and the model's text."""

    levels: dict[str, list[str]] = field(default_factory=dict)  # what 1, 2, ... mean in these data
    dimnames: dict[str, AxisLabels] = field(default_factory=dict)  # that came with data
    coords: dict[str, AxisLabels] = field(default_factory=dict)  # that the user gave
    axes: dict[str, AxisLabels] = field(default_factory=dict)

    def along(self, name: str, axis: int) -> list[str]:
        axes = self.axes.get(name, [])
        return (axes[axis] if axis < len(axes) else None) or []

    def at(self, name: str, axis: int, indices: Sequence[int]) -> list[str]:
        """The label of each index, or its number if it has none."""
        labels = self.along(name, axis)
        return [labels[index - 1] if index <= len(labels) else str(index) for index in indices]

    def named(self, node: str) -> str:
        """`a[north]` for `a[3]`. Other text is returned as it is."""
        name, _, inside = node.partition("[")
        if name not in self.axes or not re.fullmatch(r"[1-9]\d*(,[1-9]\d*)*\]", inside):
            return node
        indices = []
        for axis, index in enumerate(map(int, inside[:-1].split(","))):
            labels = self.along(name, axis)
            indices.append(_written(labels[index - 1]) if index <= len(labels) else str(index))
        return f"{name}[{','.join(indices)}]"

    def numbered(self, node: str, known: Collection[str] = (), in_code: bool = False) -> str:
        """`a[3]` for `a[north]` or `a["north"]`.

        An index may also read the variables `known`. They win over unquoted labels `in_code`.
        """
        name, _, inside = (part.strip() for part in node.partition("["))
        if name not in self.axes or not inside.endswith("]"):
            return node
        texts = _INDEX.findall(inside[:-1] + ",")[:-1]
        indices = (
            text if in_code and text in known else _number(name, text, self.along(name, k), known)
            for k, text in enumerate(texts)
        )
        return f"{name}[{','.join(indices)}]"


def _written(label: str) -> str:
    """In quotes if it could be taken for numbers or several indices, or could steer a terminal."""
    doubtful = _NUMBERS.fullmatch(label) or re.search(r"""[][,"]|^['\s]|\s$""", label)
    printable = label.isprintable()
    return json.dumps(label, ensure_ascii=not printable) if doubtful or not printable else label


def _number(name: str, text: str, labels: list[str], known: Collection[str]) -> str:
    if not labels or not text or (text.isdecimal() and int(text) <= len(labels)):
        return text
    for at, label in enumerate(labels, 1):
        if text in (label, _written(label), f'"{label}"', f"'{label}'"):
            return str(at)
    if text[0] not in "\"'" and set(re.findall(r"[^\W\d][\w.]*+(?!\()", text)) <= {*known}:
        return text
    raise BugsError(f"{name} has no label {text}{suggestion(text.strip('\'"'), labels)}")
