"""The battery for distributions of arrays, and for the rest that have no cdf."""

import numpy as np
import pytest
from array_cases import ARRAYS, RELATIONS
from library_bench import Bench, arguments
from numpy.testing import assert_allclose
from scalar_cases import SCALARS

from pybugs.algebra.tensor import Tensor
from pybugs.algebra.traverse import evaluate
from pybugs.library import DISTRIBUTIONS
from pybugs.library.derived import log_density_at
from pybugs.library.distribution import reading_for

DRAWS = 2000


def entry_of(key):
    return DISTRIBUTIONS[key.partition("/")[0]][ARRAYS[key].reading]


def repeated(value, rows):
    return np.repeat([value], rows, axis=0)


def parameters_of(key, bench, rows, scales=1):
    """Those that move are unknown cells, and each row has them times its scale."""
    case, found = ARRAYS[key], {}
    for name, value in zip(entry_of(key).parameters, case.parameters):
        values = repeated(value, rows)
        moves = name in case.moving.split()
        found[name] = bench.unknown((values.T * scales).T) if moves else bench.fixed(values)
    return found


def values_of(tensor):
    values = np.broadcast_to(evaluate(tensor.expr, tensor.space.memory.value), tensor.count)
    return values.reshape(-1, *(extent[0] for extent in tensor.shape))


def symmetrised(tensor, array):
    array = np.reshape(array, values_of(tensor).shape)
    is_square = array.ndim == 3 and array.shape[1] == array.shape[2]
    return array + array.transpose(0, 2, 1) if is_square else array


def test_every_entry_has_a_case():
    covered = {entry_of(key) for key in ARRAYS} | {DISTRIBUTIONS[key][0] for key in RELATIONS}
    missing = [
        entry.name
        for readings in DISTRIBUTIONS.values()
        for entry in readings
        if entry not in covered
        and not {entry.name, f"{entry.name}/{len(entry.parameters)}"} & SCALARS.keys()
    ]
    assert not missing


@pytest.mark.parametrize("key", ARRAYS)
def test_density_and_gradient_match_the_reference(key):
    bench, case, entry, scales = Bench(), ARRAYS[key], entry_of(key), np.array([1, 0.8, 1.1, 1])
    smooth = not (entry.discrete or entry.geometry == "simplex")
    x = (bench.unknown if smooth else bench.fixed)(repeated(case.x, 4))
    own = parameters_of(key, bench, 4, scales)
    tensors = list(own.values())
    assert reading_for(DISTRIBUTIONS[entry.name], x, tensors) is entry
    cells = bench.keep(log_density_at(entry, x, tensors), 4)
    wanted = [case.reference(*row) for row in zip(*map(values_of, [x, *tensors]))]
    assert_allclose(bench.by_numpy()[cells], wanted, rtol=1e-7)
    assert_allclose(bench.compiled()()[cells], wanted, rtol=1e-7)
    random = np.random.default_rng(1)
    if moving := [own[name] for name in case.moving.split()] + [x] * smooth:
        bench.check_gradient(cells, [(t, symmetrised(t, random.random(t.count))) for t in moving])


@pytest.mark.parametrize("key", ARRAYS)
def test_density_of_constants_matches_the_reference(key):
    bench, case = Bench(), ARRAYS[key]
    x, *own = (bench.fixed([value]) for value in (case.x, *case.parameters))
    cells = bench.keep(log_density_at(entry_of(key), x, own), 1)
    wanted = case.reference(*(np.asarray(one, float)[()] for one in (case.x, *case.parameters)))
    assert_allclose(bench.by_numpy()[cells], wanted, rtol=1e-7)


@pytest.mark.parametrize("key", [key for key in ARRAYS if entry_of(key).can_draw])
def test_the_score_of_draws_has_mean_zero(key):
    """This holds only if draws and density agree in every direction that the parameters move."""
    bench, case, entry = Bench(), ARRAYS[key], entry_of(key)
    entry = entry.when_observed or entry
    drawn = entry.sample(arguments(parameters_of(key, bench, DRAWS).values()))
    cells = bench.keep(drawn, DRAWS)
    draws = bench.compiled()()[cells].reshape(DRAWS, *np.shape(case.x))
    bench = Bench()
    own = parameters_of(key, bench, DRAWS)
    cells = bench.keep(log_density_at(entry, bench.fixed(draws), list(own.values())), DRAWS)
    state = bench.compiled()()
    assert np.isfinite(state[cells]).all()
    slopes = bench.slopes(state, cells, 1)
    for tensor in map(own.get, case.moving.split()):
        scores = symmetrised(tensor, slopes[tensor.cells()])
        assert (abs(scores.mean(0)) <= 4.5 * scores.std(0) / DRAWS**0.5).all()


@pytest.mark.parametrize(
    "key", [key for key in ARRAYS if entry_of(key).rank and entry_of(key).constrain]
)
def test_hidden_cells_add_a_proper_law_and_nothing_else(key):
    """The constrained values sum to 0, and what is hidden integrates to the same for any scale."""
    bench, case, entry = Bench(), ARRAYS[key], entry_of(key)
    x, grid = np.array(case.x), np.linspace(-3, 3, 121 if np.ndim(case.x) == 1 else 25)
    axis = int(np.argmax(x.shape))
    moves = np.stack(np.meshgrid(*[grid] * (x.size // x.shape[axis])), -1)
    moves = np.expand_dims(moves.reshape(-1, *np.delete(x.shape, axis)), axis + 1) * (x != 0)
    totals = []
    for scale in (1, 1.6):
        own = arguments(parameters_of(key, bench, len(moves), scale).values())
        raw, shown = bench.fixed(x + moves), bench.fixed(repeated(x, len(moves)))
        assert_allclose(entry.constrain(raw, *own).expr.data, shown.expr.data, atol=1e-12)
        pieces = [*entry.log_density(raw, *own), *entry.when_observed.log_density(shown, *own)]
        signs = np.where(np.arange(len(pieces)) < len(entry.log_density(raw, *own)), 1, -1)
        sums = [piece.sum() if isinstance(piece, Tensor) else piece for piece in pieces]
        cells = bench.keep(sum(one * float(sign) for one, sign in zip(sums, signs)), len(moves))
        totals.append(np.exp(bench.by_numpy()[cells]).sum())
    assert totals[0] == pytest.approx(totals[1], rel=0.01)  # the grid's error at a kink


@pytest.mark.parametrize("name", RELATIONS)
def test_constraints_agree_with_their_functions(name):
    bench, (entry,), (y, *sets) = Bench(), DISTRIBUTIONS[name], RELATIONS[name]
    own = arguments(bench.unknown(column) for column in zip(*sets))
    results = entry.log_density(bench.fixed([y, y]).expr, *own), entry.function(*own)
    cells = np.array([bench.keep(one, 2) for one in results])
    density, values = bench.compiled()()[cells]
    assert density.tolist() == [0, -np.inf]
    assert values[0] == y != values[1]
