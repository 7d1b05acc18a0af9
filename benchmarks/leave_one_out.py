"""Does `elpd_loo`, as a user gets it, agree with refits that leave out one observation each?

Over the field programs of the tests, and random programs. Of many observations only some are
refitted: those that lose most by being left out, and others at random.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from programs import random_case

import pybugs
from pybugs.criteria.sample import sample_of
from pybugs.criteria.units import By
from pybugs.criteria.validation import refits

ERRORS = 4.5  # joint Monte Carlo errors
NOISIEST = 0.5  # a refit with a larger error rests on a handful of draws, and proves nothing


def differences(model: pybugs.Model, most: int, draws: int = 1000, by: By = None) -> list[str]:
    fit = model.sample(draws, seed=1, criteria=True, quiet=True)
    found = fit.criteria(by=by)
    if found.elpd_loo is None:
        return [found.reasons["elpd_loo"]]
    best, random = found.best, np.random.default_rng(1)
    worst = np.argsort(best.elpd_loo - best.log_mean)[: most // 2]
    others = random.permutation(np.setdiff1d(np.arange(len(best.elpd_loo)), worst))
    chosen = np.concatenate([worst, others])[:most]
    # An estimate that the notes already disown is no surprise.
    chosen = chosen[(best.pareto_k[chosen] <= found.largest_k) | best.refitted[chosen]]
    folds = list(refits(found.observations, sample_of(fit, seed=2), list(chosen[:, None])))
    exact, theirs = np.array([(fold.pointwise[0], fold.errors[0]) for fold in folds]).T
    # Ours may rest on 400 effective draws, with weights that vary about as the likelihood does.
    ours = np.sqrt(np.expm1(2 * abs(best.log_mean - best.elpd_loo)[chosen]) / 400)
    errors = np.hypot(np.nan_to_num(theirs), np.minimum(ours, 0.3)) + 0.002
    sound = ~(theirs > NOISIEST)
    labels = [*np.array(found.labels)[chosen][sound], "the sum"]
    pairs = np.stack([best.elpd_loo[chosen], exact])[:, sound]
    pairs = np.column_stack([pairs, pairs.sum(axis=1)])
    return [
        f"{label} has {one:.2f} for {other:.2f}"
        for label, one, other, error in zip(labels, *pairs, [*errors[sound], errors[sound].sum()])
        if not abs(one - other) <= error * (ERRORS / 2 if label == "the sum" else ERRORS)
    ]


def models(field: list[str] | None, seeds: range) -> Iterator[tuple[str, pybugs.Model]]:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from test_field_programs import PROGRAMS, simulated

    yield from ((name, simulated(name)[0]) for name in (PROGRAMS if field is None else field))
    for case in map(random_case, seeds):
        yield case.name, pybugs.Model(case.text, case.data)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--field", nargs="*", help="field programs, by default all")
    parser.add_argument("--first", type=int, default=0, help="seed of the first random program")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--refits", type=int, default=12, help="for each program")
    parser.add_argument("--by", help="a loop's counter, such as i")
    args, failed = parser.parse_args(), 0
    for name, model in models(args.field, range(args.first, args.first + args.count)):
        found = differences(model, args.refits, by=args.by)
        failed += bool(found)
        print(f"{name}: {'; '.join(found) or 'agrees'}", flush=True)
    print(f"{failed} differ")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
