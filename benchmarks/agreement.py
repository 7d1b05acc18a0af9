"""Random programs under the default sampler, plain Gibbs and JAGS: do the posteriors agree?"""

import argparse
import sys

import numpy as np
from measure import Case
from peer import run_jags
from programs import random_case

import pybugs

ERRORS = 5.5  # joint Monte Carlo errors; a thousand programs make some 100,000 comparisons
BATCHES = 40


def moments(nodes: dict[str, np.ndarray], centres: dict[str, float]) -> dict[str, np.ndarray]:
    """For each node, its mean and mean absolute deviation, and their errors by batch means."""
    found = {}
    for name, draws in nodes.items():
        flat = draws.ravel()[: draws.size // BATCHES * BATCHES]
        means = np.stack([flat, abs(flat - centres[name])]).reshape(2, BATCHES, -1).mean(axis=2)
        found[name] = np.stack([means.mean(axis=1), means.std(axis=1, ddof=1) / BATCHES**0.5])
    return found


def differences(case: Case, draws: int, with_jags: bool) -> list[str]:
    model, sides = pybugs.Model(case.text, case.data), {}
    for sampler in ("auto", "gibbs"):
        settings = {"chains": 2, "jobs": 1, "seed": 1, "monitor": case.monitor, "quiet": True}
        sides[sampler] = model.sample(draws, sampler=sampler, **settings).nodes()
    if with_jags:
        sides["JAGS"] = run_jags(case, 0, draws=2 * draws).nodes
    centres = {name: float(np.median(values)) for name, values in sides["auto"].items()}
    ours, found = moments(sides.pop("auto"), centres), []
    for side, nodes in sides.items():
        for name, theirs in moments(nodes, centres).items():
            # A rare value of a discrete node may not turn up at all.
            error = np.hypot(ours[name][1], theirs[1]) + 1 / draws
            if not (worst := (abs(ours[name][0] - theirs[0]) / error).max()) <= ERRORS:
                found.append(f"{name} is {worst:.1f} errors from {side}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="seed of the first program")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--draws", type=int, default=3000, help="a chain")
    parser.add_argument("--no-jags", action="store_true")
    args, failed, refused = parser.parse_args(), 0, 0
    for seed in range(args.first, args.first + args.count):
        case = random_case(seed)
        try:
            # A slow chain understates its error, so a difference must survive a longer run.
            found = differences(case, args.draws, not args.no_jags)
            found = found and differences(case, 20 * args.draws, not args.no_jags)
        except RuntimeError as error:
            refused += 1
            print(f"{case.name}: {' '.join(str(error).split())[:160]}", flush=True)
            found = differences(case, args.draws, with_jags=False)
        if found:
            failed += 1
            print(f"{case.name}: {'; '.join(found[:4])}\n{case.text}", flush=True)
    print(f"{args.count - failed} agree, {failed} differ; JAGS could not run {refused}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
