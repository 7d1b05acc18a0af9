"""pybugs beside JAGS on the same text: effective draws a CPU second, and time to 1,000 of them."""

import argparse
from statistics import geometric_mean

import others
import simulate
from measure import Case, cold_seconds, disagreements, run_pybugs
from peer import run_jags

# Twice the best of NIMBLE and hand-written nutpie models, as a multiple of JAGS, and at least 5.
TARGETS = {"counts": 52, "curve": 22, "items": 6, "logistic": 7, "mixture": 15, "series": 11}
TARGETS |= {"survival": 360}


def compare(case: Case, args: argparse.Namespace) -> tuple[float, float, float] | None:
    """Print a row; returns our speed over JAGS's better and plain rates, and our cold speed-up."""
    ours = run_pybugs(case, args.seconds, args.seed, args.sampler)
    theirs = [run_jags(case, args.seconds, args.seed, glm) for glm in (False, True)]
    rate, rates = ours.rate(), [run.rate() for run in theirs]
    their_cold = min(run.before + 1000 / rate for run, rate in zip(theirs, rates))
    cold = cold_seconds(case, ours, args.seed)
    faults = disagreements(ours, max(theirs, key=lambda run: run.worst_ess()))
    faults += [f"R-hat {rhat:.3f}" for rhat in [ours.worst_rhat()] if rhat >= 1.01]
    figures = f"{rates[0]:,.1f} | {rates[1]:,.1f} | {rate:,.0f} | {rate / max(rates):,.0f}×"
    colds = f"{their_cold:.1f} | {cold:.2f} | {their_cold / cold:.1f}×"
    verdict = "not counted: " + ", ".join(faults[:3]) if faults else "agree"
    print(
        f"| {case.name} | {figures} | {TARGETS.get(case.name, 5)}× | {colds} | {verdict} |",
        flush=True,
    )
    return None if faults else (rate / max(rates), rate / rates[0], their_cold / cold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="models to run (default: all of the set)")
    parser.add_argument("--others", action="store_true", help="the second set of models")
    parser.add_argument("--scale", type=int, default=1, help="multiple of the usual size")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=5, help="of sampling, for each side")
    parser.add_argument("--sampler", default="auto")
    args = parser.parse_args()
    sizes = others.USUAL_SIZE if args.others else simulate.USUAL_SIZE
    print("| model | JAGS | JAGS glm | pybugs | ratio | target | JAGS cold s | cold s | ratio | |")
    print("| --- " * 10 + "|")
    rows = [
        compare(simulate.make_case(simulator, size * args.scale, args.seed), args)
        for simulator, size in sizes.items()
        if not args.names or simulator.__name__ in args.names
    ]
    counted = [row for row in rows if row]
    if not counted:
        raise SystemExit("No ratio counts.")
    best, plain, cold = map(geometric_mean, zip(*counted))
    print(f"\nGeometric means over {len(counted)} of {len(rows)} models: sampling {best:.0f}× JAGS")
    print(f"({plain:.0f}× without glm); from a cold process {cold:.1f}×.")


if __name__ == "__main__":
    main()
