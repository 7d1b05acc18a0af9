"""`spatial.pred` and `spatial.unipred` take their correlation from the statement for the field."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pybugs.errors import BugsError
from pybugs.library.kriging import FIELDS
from pybugs.syntax import Apply, Name, Node, Number, Statement, names_in

PREDICTIONS = ("spatial.pred", "spatial.unipred")


def with_fields(statements: Sequence[Statement]) -> list[Statement]:
    """The statements, with each prediction spelt out as `spatial.pred.exp` or the like."""
    return [
        replace(one, right=_spelt_out(one.right, statements))
        if one.random and isinstance(one.right, Apply) and one.right.name in PREDICTIONS
        else one
        for one in statements
    ]


def _spelt_out(call: Apply, statements: Sequence[Statement]) -> Apply:
    if len(call.args) != 4:
        reason = f"{call.name} has {len(call.args)} arguments here; write {call.name}(mu, x, y, S)"
        raise BugsError(reason, call.place)
    field = call.args[3]
    found = [one for one in statements if isinstance(field, Name) and _may_define(one, field)]
    if len(found) != 1:
        reason = f"{field.place.text} must come from one statement with {' or '.join(FIELDS)}"
        raise BugsError(reason, field.place)
    (source,) = found
    assert isinstance(field, Name) and isinstance(source.right, Apply)
    own = {loop.counter for loop in source.loops}
    pairs = zip(source.target.slots, field.slots)
    counters = {a.name: b for a, b in pairs if isinstance(a, Name) and a.name in own and b}
    name = f"{call.name}.{source.right.name.removeprefix('spatial.')}"
    if any(used.name in own - counters.keys() for used in names_in(*source.right.args)):
        reason = (
            f"cannot tell which field {field.place.text} is; write {name} with all its arguments"
        )
        raise BugsError(reason, field.place)
    borrowed = (_substituted(arg, counters) for arg in source.right.args)
    return Apply(name, (*call.args, *borrowed), call.place)


def _may_define(statement: Statement, field: Name) -> bool:
    right, pairs = statement.right, zip(statement.target.slots, field.slots)
    if not (statement.random and isinstance(right, Apply) and right.name in FIELDS):
        return False
    return statement.target.name == field.name and all(
        a.value == b.value for a, b in pairs if isinstance(a, Number) and isinstance(b, Number)
    )


def _substituted(node: Node, counters: Mapping[str, Node]) -> Node:
    if isinstance(node, Apply):
        return replace(node, args=tuple(_substituted(arg, counters) for arg in node.args))
    if isinstance(node, Number):
        return node
    if not node.slots:
        return counters.get(node.name, node)
    return replace(node, slots=tuple(slot and _substituted(slot, counters) for slot in node.slots))
