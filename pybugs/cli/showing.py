"""Printing a fit and writing its files, for the commands that end with one."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pybugs.cli.options import (
    INTERRUPTED,
    REFUSED,
    by_option,
    echo_json,
    json_option,
    table_options,
    thorough_option,
    together,
)
from pybugs.errors import BugsError
from pybugs.extras import need

if TYPE_CHECKING:
    from pybugs.fit import Fit

showing_options = together(
    click.option("--criteria", is_flag=True, help="Also compute DIC, WAIC and the like."),
    click.option(
        "--log-ml",
        metavar="METHODS",
        help="More marginal likelihoods: gelfand-dey, identity, chib, harmonic or all.",
    ),
    by_option,
    thorough_option,
    click.option("--coda", metavar="STEM", help="Write CODA files for R."),
    click.option("--report", type=Path, metavar="FILE", help="Write a self-contained web page."),
    click.option(
        "--derive",
        multiple=True,
        metavar="STATEMENTS",
        help='More nodes from the draws, such as "or <- exp(b[2])".',
    ),
    table_options,
    json_option,
)


@dataclass(frozen=True)
class Showing:
    criteria: bool
    log_ml: str | None
    by: str | None
    thorough: bool
    coda: str | None
    report: Path | None
    derive: tuple[str, ...]
    nodes: tuple[str, ...]
    quantiles: list[float] | None
    hdi: float | None
    full: bool
    as_json: bool

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Showing:
        """Remove these options from a command's, and refuse now what would fail after sampling."""
        from pybugs.results.files import check_writable

        options["criteria"] |= bool(options["log_ml"] or options["thorough"] or options["by"])
        showing = cls(*(options.pop(field.name) for field in fields(cls)))
        if showing.log_ml:
            from pybugs.criteria.figures import methods_named

            methods_named(showing.log_ml)
        if showing.coda is not None:
            check_writable(f"{showing.coda}index.txt")
        if showing.report:
            need("matplotlib", "plots")
            check_writable(showing.report)
        return showing

    def derive_in(self, fit: Fit) -> None:
        for statements in self.derive:
            if statements not in fit.record.derivations:
                fit.derive(statements)

    def show(self, fit: Fit, ran: bool = True, out: Path | None = None) -> None:
        """The summary comes first, so that a later failure does not take it along.

        `out` is the file that the run wrote, which gains what is derived.
        """
        hurried = ran and fit.interrupted
        criteria = self.criteria and not hurried
        options: dict[str, Any] = {"refit": True, "marginal": True} if self.thorough else {}
        options |= {"methods": self.log_ml or (), "by": self.by}
        mistake = None
        try:
            self.derive_in(fit)
            summary = fit.summary(self.nodes or None, quantiles=self.quantiles, hdi=self.hdi)
        except BugsError as error:
            if not ran:
                raise
            mistake, summary = error, fit.summary()
        if self.as_json:
            echo_json(fit.as_dict(criteria, **options) | {"summary": summary.as_dict()})
        else:
            click.echo(summary.table(self.full))
            if selection := fit.recorded_selection():
                click.echo(f"\n{selection}")
            if criteria:
                click.echo(f"\n{fit.criteria(**options)}")
        if out and fit.record.derived and self.derive and not (hurried or fit.unsaved):
            fit.save(out, log_likelihood=fit.settings.criteria)
        if self.coda is not None:
            fit.to_coda(self.coda)
        if self.report and not hurried:
            fit.report(self.report)
        if mistake:
            raise mistake
        if hurried or fit.unsaved:
            raise click.exceptions.Exit(INTERRUPTED if hurried else REFUSED)
