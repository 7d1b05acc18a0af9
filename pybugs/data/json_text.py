"""JSON: an object of numbers and nested arrays, or an array of such objects."""

import json
import re
from collections import Counter
from typing import Any

from pybugs.data.entry import MAX_NESTING, Entry, Group
from pybugs.errors import BugsError, Place, Source

KEY = re.compile(r'"([^"\n]*+)"\s*:')


def read_json(source: Source) -> list[Group]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            name = Counter(name for name, _ in pairs).most_common(1)[0][0]
            raise BugsError(f"{source.name}: {name} is given twice")
        return members

    try:
        found = json.loads(source.text, object_pairs_hook=unique, parse_int=float)
    except json.JSONDecodeError as error:
        place = Place(source, error.pos, error.pos + 1)
        foreign = source.text.startswith(("#", "//", "/*", "```"), error.pos)
        why = "it can hold no comments or code fences" if foreign else error.msg.lower()
        raise BugsError(f"not valid JSON: {why}", place) from None
    except RecursionError:
        raise BugsError(f"{source.name}: brackets nest more than {MAX_NESTING} deep") from None
    objects = found if isinstance(found, list) else [found]
    if not all(isinstance(one, dict) for one in objects):
        raise BugsError(f'{source.name}: JSON data need names, as in {{"y": [1, 2, 3]}}')
    places: dict[str, Place] = {}
    names = {name for one in objects for name in one}
    for key in KEY.finditer(source.text):
        if key[1] not in places:
            places[key[1]] = Place(source, *key.span(1))
            if places.keys() >= names:
                break
    if isinstance(found, list):
        columns = {name: [one.get(name) for one in objects] for name in sorted(names)}
        return [Records(Entry(k, v, places.get(k, source.name)) for k, v in columns.items())]
    return [[Entry(name, value, places.get(name, source.name)) for name, value in found.items()]]


class Records(list[Entry]):
    """The columns of an array of objects. An object is a row of data, or one chain's start."""

    def rows(self) -> list[Group]:
        return [
            [Entry(e.name, v, e.origin) for e, v in zip(self, row) if v is not None]
            for row in zip(*(entry.value for entry in self))
        ]
