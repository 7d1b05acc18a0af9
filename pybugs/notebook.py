"""The `%%bugs` cell magic, which `%load_ext pybugs` installs."""

import os
import shlex
from collections.abc import Mapping
from typing import Any

import click

from pybugs.api import Model
from pybugs.cli.options import sampling_options
from pybugs.data.objects import is_frame
from pybugs.engine.settings import seed_from
from pybugs.errors import BugsError, Source, suggestion
from pybugs.fit import Fit


@click.command("%%bugs")
@click.argument("name")
@click.argument("data", nargs=-1)
@click.option("--monitor", multiple=True, metavar="a,b[1:3]", help="Variables or slices to report.")
@click.option("--compile", "only_compile", is_flag=True, help="Store the Model, and do not sample.")
@sampling_options
def _command(**_: Any) -> None:
    """Sample the model in this cell, and store the fit as NAME.

    Each of DATA is a file, a Python mapping or data frame, or a Python array or number, which
    keeps its name in the model.
    """


def register(shell: Any) -> None:
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand

    @no_var_expand
    def bugs(line: str, cell: str) -> Fit | Model:
        # IPython shows a UsageError without a traceback, and still stops "Run All".
        try:
            return _run_cell(line, cell, shell.user_ns)
        except click.ClickException as error:
            raise UsageError(f"{error.format_message()} See %%bugs?") from None

    bugs.__doc__ = _command.get_help(click.Context(_command, info_name="%%bugs"))
    shell.register_magic_function(bugs, "cell")


def _run_cell(line: str, cell: str, namespace: dict[str, Any]) -> Fit | Model:
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.escape = True, ""  # backslashes belong to Windows paths
    try:
        arguments = list(words)
    except ValueError as error:
        raise click.UsageError(f"{error}.") from None
    settings = _command.make_context("%%bugs", arguments, help_option_names=[]).params
    name, given, only_compile = (settings.pop(key) for key in ("name", "data", "only_compile"))
    if not name.isidentifier() or name in given:
        raise click.UsageError(f"The first word names the result, and cannot be {name!r}.")
    if not isinstance(namespace.get(name), Fit | Model | None):
        raise click.UsageError(f"The result would replace {name}; del it or choose another name.")
    data = [_source(word, namespace) for word in given]
    # The first line of the cell is the magic's.
    model = Model(Source("cell", "\n" + cell), data, data_seed=seed_from(settings["seed"]))
    settings["monitor"] = settings["monitor"] or None
    namespace[name] = model if only_compile else model.sample(**settings)
    return namespace[name]


def _source(word: str, namespace: Mapping[str, Any]) -> Any:
    if word in namespace:
        value = namespace[word]
        whole = isinstance(value, Mapping | str | os.PathLike) or is_frame(value)
        return value if whole else {word: value}
    if os.path.exists(word):
        return word
    raise BugsError(f"{word} is neither a Python variable nor a file{suggestion(word, namespace)}")
