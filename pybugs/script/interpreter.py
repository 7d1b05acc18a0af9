"""What each command of a JAGS script does."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from pybugs.api import Model
from pybugs.data import Inits, load_data, load_inits, read_source
from pybugs.data.writing import r_dump
from pybugs.engine.built import names_used
from pybugs.engine.settings import MAX_CHAINS, seed_from, whole
from pybugs.errors import BugsError, Source
from pybugs.fit import Fit
from pybugs.script.commands import Command, commands_in
from pybugs.script.run import REDUCTIONS, Run, write_text

MOST_SCRIPTS = 1000  # that one script may run, itself and through others
MOST_NESTING = 32
IGNORED = ("load", "unload", "list", "set factory")


def run_script(
    path: str | os.PathLike[str], *, show: Callable[[object], None] = lambda _: None,
    seed: int | None = None, sampler: str = "auto", jobs: int | None = None,
    executor: Executor | None = None, scheduler: str | None = None, progress: bool = True,
    quiet: bool = False,
) -> list[Fit]:  # fmt: skip
    """Run a JAGS script, and return a fit for each model that it monitors.

    `show` is given each fit and whatever the script prints. The rest are as in `Model.sample`.
    """
    settings = {
        "seed": seed, "sampler": sampler, "jobs": jobs, "executor": executor,
        "scheduler": scheduler, "progress": progress, "quiet": quiet,
    }  # fmt: skip
    interpreter = _Interpreter(show, settings)
    interpreter.read(Path(path), depth=0)
    interpreter.finish()
    return interpreter.fits


class _Interpreter:
    def __init__(self, show: Callable[[Any], None], settings: dict[str, Any]) -> None:
        self.show, self.settings = show, settings
        self.folder = Path()
        self.source: Source | None = None
        self.data_files: list[Path] = []
        self.current: Run | None = None
        self.fits: list[Fit] = []
        self.scripts, self.exited = 0, False

    def read(self, path: Path, depth: int) -> None:
        self.scripts += 1
        if depth > MOST_NESTING or self.scripts > MOST_SCRIPTS:
            raise BugsError(f"at most {MOST_SCRIPTS:,} scripts may run, {MOST_NESTING} deep")
        for command in list(commands_in(read_source(path))):
            if self.exited:
                return
            if command.verb in ("model in", "model clear", "compile"):
                self.finish()
            try:
                if command.verb == "run":
                    self.read(self._path(command), depth + 1)
                elif command.verb not in IGNORED:
                    getattr(self, "_" + command.verb.replace(" ", "_"))(command)
            except BugsError as error:
                raise error if error.place else command.refusal(error.reason) from None

    def finish(self) -> None:
        run, self.current = self.current, None
        if run and (fit := run.finish()) is not None:
            self.fits.append(fit)
            self.show(fit)

    def _awaits(self, path: Path) -> bool:
        """Whether the current run has yet to write this file."""
        return self.current is not None and path in self.current.paths

    @property
    def run(self) -> Run:
        if self.current is None:
            raise BugsError("there is no compiled model; compile comes first")
        return self.current

    def _path(self, command: Command) -> Path:
        return self.folder / os.path.expanduser(command.argument)

    def _chain(self, command: Command) -> int:
        return whole("chain", command.count("chain"), 1, len(self.run.inits)) - 1

    def _model_in(self, command: Command) -> None:
        self.source = read_source(self._path(command))

    def _model_clear(self, _: Command) -> None:
        self.source = None

    def _data_in(self, command: Command) -> None:
        if not os.path.exists(path := self._path(command)) and not self._awaits(path):
            raise BugsError(f"cannot read {path}: there is no such file")
        self.data_files.append(path)

    def _data(self) -> dict[str, np.ndarray]:
        """As in JAGS, a later file replaces what an earlier one gave."""
        used = names_used(self.source) if self.source else None
        return {k: v for path in self.data_files for k, v in load_data(path, used).items()}

    def _data_clear(self, _: Command) -> None:
        self.data_files = []

    def _data_to(self, command: Command) -> None:
        data = self.current.model.data if self.current else self._data()
        write_text(self._path(command), r_dump(data))

    def _compile(self, command: Command) -> None:
        if self.source is None:
            raise BugsError("there is no model to compile; model in comes first")
        chains = whole("nchains", command.count("nchains"), 1, MAX_CHAINS)
        model = Model(self.source, self._data(), data_seed=seed_from(self.settings["seed"]))
        self.current = Run(model, [Inits() for _ in range(chains)], self.settings)

    def _parameters_in(self, command: Command) -> None:
        if self.run.iteration:
            raise BugsError("starting values must come before the first update")
        given = load_inits(self._path(command), self.run.model.graph.variables)
        chains = self.run.inits
        for inits in [chains[self._chain(command)]] if "chain" in command.options else chains:
            inits.update(given)
            inits.seed = inits.seed if given.seed is None else given.seed

    def _parameters_to(self, command: Command) -> None:
        self.run.parameters_to(self._path(command), self._chain(command))

    def _samplers_to(self, command: Command) -> None:
        updates = self.run.model.check(self.settings["sampler"]).updates
        lines = (f"{k}\t{one['sampler']}\t{one['unknowns']}\n" for k, one in enumerate(updates, 1))
        write_text(self._path(command), "".join(lines))

    def _initialize(self, _: Command) -> None:
        if self.run.iteration:
            raise BugsError("the model is already running; compile it again to start afresh")

    def _update(self, command: Command) -> None:
        self.run.iteration += int(command.argument)

    _adapt = _update

    def _monitor(self, command: Command) -> None:
        node, kind = _node(command), command.options.get("type", "trace")
        if kind not in ("trace", *REDUCTIONS):
            raise BugsError(f"a monitor's type is trace, {' or '.join(REDUCTIONS)}, not {kind}")
        self.run.watch(node, kind, command.count("thin"))

    def _monitor_clear(self, command: Command) -> None:
        self.run.unwatch(_node(command), command.options.get("type", "trace"))

    def _coda(self, command: Command) -> None:
        stem = os.path.expanduser(command.options.get("stem", "CODA"))
        self.run.coda(_node(command), os.path.join(self.folder, stem))

    def _cd(self, command: Command) -> None:
        if not os.path.isdir(self._path(command)):
            raise BugsError(f"there is no folder {command.argument}")
        self.folder = self._path(command)

    def _pwd(self, _: Command) -> None:
        self.show(self.folder.resolve())

    def _dir(self, _: Command) -> None:
        self.show("\n".join(sorted(os.listdir(self.folder))))

    def _exit(self, _: Command) -> None:
        self.exited = True


def _node(command: Command) -> str:
    return "".join(command.argument.split())
