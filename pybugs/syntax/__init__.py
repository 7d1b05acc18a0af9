"""Model text to a small frozen syntax tree with source positions."""

from pybugs.syntax.parser import parse, parse_name, split_list
from pybugs.syntax.tree import (
    Apply,
    Bound,
    Doubt,
    ForLoop,
    Name,
    Node,
    Number,
    Statement,
    Text,
    names_in,
)

__all__ = [
    "Apply",
    "Bound",
    "Doubt",
    "ForLoop",
    "Name",
    "Node",
    "Number",
    "Statement",
    "Text",
    "names_in",
    "parse",
    "parse_name",
    "split_list",
]
