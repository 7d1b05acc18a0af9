"""Programs with exact answers under default settings: does "Converged" mean right?"""

import argparse
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from exact_programs import KINDS, exact_program, kind_of
from exact_programs.judge import faults
from measure import Case, write_case

import pybugs

RIGHT, UNCONVERGED, REFUSED, WRONG = VERDICTS = "right", "not converged", "refused", "WRONG"


@dataclass(frozen=True)
class Outcome:
    number: int
    verdict: str
    reasons: list[str]
    seconds: float  # of CPU, without the reference


class OutOfTime(BaseException):
    pass


def _give_up(*_: object) -> None:
    raise OutOfTime


def run(number: int, limit: float) -> Outcome:
    program, start = exact_program(number), time.process_time()

    def outcome(verdict: str, reasons: list[str]) -> Outcome:
        return Outcome(number, verdict, reasons, time.process_time() - start)

    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, limit, 1)  # it repeats, as finalisers swallow exceptions
    try:
        fit = pybugs.Model(program.text, program.data).sample(seed=number, quiet=True, jobs=1)
    except OutOfTime:
        return outcome(UNCONVERGED, [f"still running after {limit:g} s"])
    except Exception as error:  # a crash must not end a run of hours; its type gives it away
        return outcome(REFUSED, [f"{type(error).__name__}: {error}"])
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    if fit.interrupted:
        raise KeyboardInterrupt
    if not fit.converged:
        return outcome(UNCONVERGED, fit.warnings)
    found = faults({name: fit[name] for name in program.exact}, program.exact)
    return outcome(WRONG if found else RIGHT, found)


def run_all(numbers: list[int], limit: float, jobs: int) -> Iterator[Outcome]:
    if jobs == 1:
        yield from (run(number, limit) for number in numbers)
    else:
        with ProcessPoolExecutor(jobs) as pool:
            yield from pool.map(partial(run, limit=limit), numbers)


def show(number: int, folder: Path) -> None:
    program = exact_program(number)
    folder.mkdir(parents=True, exist_ok=True)
    files = write_case(Case(str(number), program.text, program.data, []), folder)
    print(f"{program.text}\npybugs run {' '.join(files)} --seed {number}\n")
    print(
        f"{'exact':12}"
        + "".join(f"{q:>11}" for q in ("mean", "2.5%", "25%", "50%", "75%", "97.5%"))
    )
    for name, draws in program.exact.items():
        figures = draws.mean(), *np.quantile(draws, [0.025, 0.25, 0.5, 0.75, 0.975])
        print(f"{name:12}" + "".join(f"{figure:11.4g}" for figure in figures))


def report(outcomes: list[Outcome]) -> None:
    print(f"\n{'kind':16}" + "".join(f"{title:>15}" for title in (*VERDICTS, "CPU seconds")))
    groups = {kind: [o for o in outcomes if kind_of(o.number) == kind] for kind in KINDS}
    for kind, group in (groups | {"all": outcomes}).items():
        if group:
            counts = "".join(f"{sum(o.verdict == v for o in group):15}" for v in VERDICTS)
            print(f"{kind:16}{counts}{sum(o.seconds for o in group):15.1f}")
    for verdict in VERDICTS[1:]:
        if numbers := [o.number for o in outcomes if o.verdict == verdict]:
            print(f"{verdict}:", *numbers)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="number of the first program")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--kind", choices=KINDS, nargs="+", help="skip the programs of other kinds")
    parser.add_argument("--jobs", type=int, default=1, help="programs to run at once")
    parser.add_argument("--limit", type=float, default=60, help="CPU seconds a program; 0 for any")
    parser.add_argument("--show", type=int, metavar="N", help="write program N and its data")
    parser.add_argument("--folder", type=Path, help="for --show; by default program-N")
    args = parser.parse_args()
    if args.show is not None:
        show(args.show, args.folder or Path(f"program-{args.show}"))
        return 0
    numbers = range(args.start, args.start + args.count)
    numbers = [number for number in numbers if kind_of(number) in (args.kind or KINDS)]
    outcomes = []
    for outcome in run_all(numbers, args.limit, args.jobs):
        outcomes.append(outcome)
        title = f"{outcome.number} {kind_of(outcome.number)} ({outcome.seconds:.1f} s)"
        why = " ".join("; ".join(outcome.reasons).split())[:240]
        print(f"{title} {outcome.verdict} {why}".rstrip(), flush=True)
    report(outcomes)
    return int(any(outcome.verdict == WRONG for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
