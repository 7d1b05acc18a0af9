"""The text of a script to commands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pybugs.errors import BugsError, Place, Source, suggestion

FILE = r'"[^"]*"|[^\s",]+'
NODE = r"[A-Za-z][\w.]*+(?:\s*\[[\d\s,:]*\])?"
COUNT = r"\d{1,12}"
ANYTHING = r".*"
# For each command, the pattern of its argument, its options, and an example for messages.
FORMS: dict[str, tuple[str, tuple[str, ...], str]] = {
    "model in": (FILE, (), '"model.bug"'),
    "model clear": ("", (), ""),
    "data in": (FILE, (), '"data.R"'),
    "data to": (FILE, (), '"data.R"'),
    "data clear": ("", (), ""),
    "parameters in": (FILE, ("chain",), '"inits.R", chain(1)'),
    "parameters to": (FILE, ("chain",), '"state.R", chain(1)'),
    "samplers to": (FILE, (), '"samplers.txt"'),
    "compile": ("", ("nchains",), ", nchains(2)"),
    "initialize": ("", (), ""),
    "adapt": (COUNT, ("by",), "1000"),
    "update": (COUNT, ("by",), "1000"),
    "monitor clear": (NODE, ("type",), "b"),
    "monitor set": (NODE, ("thin", "type"), "b, thin(10)"),
    "monitor": (NODE, ("thin", "type"), "b[1:2], thin(10)"),
    "coda": (rf"\*|{NODE}", ("stem",), '*, stem("CODA")'),
    "run": (FILE, (), '"other.cmd"'),
    "cd": (FILE, (), '"folder"'),
    "pwd": ("", (), ""),
    "dir": ("", (), ""),
    "exit": ("", (), ""),
    **dict.fromkeys(["load", "unload", "list", "set factory"], (ANYTHING, (), "")),
}
ALIASES = {"inits in": "parameters in", "inits to": "parameters to", "monitor set": "monitor"}
VERB = re.compile("(" + "|".join([*FORMS, *ALIASES]).replace(" ", r"\s+") + r")(?![\w.\[])")
OPTION = re.compile(r'\s*+,?\s*+(\w+)\s*+\(\s*+("[^"]*"|[^()\s]*+)\s*+\)')
STRING_OR_COMMENT = re.compile(r'("[^"\n]*")|#[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
STATEMENT = re.compile(r'(?![\s;])(?:"[^"\n]*"|[^;\n])+')


@dataclass(frozen=True)
class Command:
    verb: str
    argument: str
    options: dict[str, str]
    place: Place

    def refusal(self, reason: str) -> BugsError:
        return BugsError(reason, self.place)

    def count(self, option: str) -> int:
        given = self.options.get(option, "1")
        if not re.fullmatch(COUNT, given) or int(given) < 1:
            raise self.refusal(f"{option} must be a whole number from 1, not {given}")
        return int(given)


def commands_in(source: Source) -> Iterator[Command]:
    def blank(found: re.Match[str]) -> str:
        if found[0].startswith("/*") and not found[0].endswith("*/"):
            raise BugsError("this comment is never closed", Place(source, *found.span()))
        return found[1] or re.sub(".", " ", found[0])

    for statement in STATEMENT.finditer(STRING_OR_COMMENT.sub(blank, source.text)):
        text = statement[0].rstrip()
        yield _command(text, Place(source, statement.start(), statement.start() + len(text)))


def _command(text: str, place: Place) -> Command:
    if not (found := VERB.match(text)):
        word = text.split()[0][:40]
        if word == "system":
            raise BugsError("pybugs does not run shell commands from a script", place)
        start = " ".join(text.split()[:2])[:40]
        hint = suggestion(word, FORMS) if word not in ("model", "data") else ""
        raise BugsError(f"unknown command {start}{hint or suggestion(start, FORMS)}", place)
    verb = " ".join(found[1].split())
    verb = ALIASES.get(verb, verb)
    pattern, allowed, example = FORMS[verb]
    argument = re.compile(rf"\s*+({pattern})").match(text, found.end())
    options, at = {}, argument.end() if argument else 0
    while (option := OPTION.match(text, at)) and option[1] in allowed:
        options[option[1]], at = option[2].strip('"'), option.end()
    if argument is None or at < len(text):
        raise BugsError(f"expected a command such as: {verb} {example}".replace(" ,", ","), place)
    return Command(verb, argument[1].strip('"'), options, place)
