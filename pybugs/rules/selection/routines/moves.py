"""Moves on the indicators: choosing a set to flip, and flipping it."""

import math

from pybugs.native import Ints, State, routine, shift
from pybugs.native.random import uniform
from pybugs.rules.selection.routines.layout import (
    BALANCE,
    BITS,
    BOND_CHANCES,
    CHILD_STARTS,
    CHILD_STEPS,
    CHILDREN,
    COEFFICIENTS,
    DEGREES,
    FIRST_SLOTS,
    IN_CLUSTER,
    INDICATOR_CELLS,
    INDICATORS,
    INTERACTIONS,
    LARGEST_CLUSTER,
    LOG_PRIORS,
    LOWS,
    MEMBERS,
    MIX,
    MOST_BONDS,
    NEIGHBOURS,
    PARTNER_COUNT,
    PARTNERS,
    SHAPES,
    SIDES,
    SLOTS,
)

_SWAP_TRIES = 8


@routine
def read_model(state: State, at: Ints) -> None:
    """Take up the indicators as the state has them."""
    slots, starts = shift(state, at[SLOTS]), shift(at, at[CHILD_STARTS])
    for k in range(at[COEFFICIENTS]):
        slots[k] = at[at[FIRST_SLOTS] + k]
    for j in range(at[INDICATORS]):
        bit = state[at[BITS] + j] = state[at[at[INDICATOR_CELLS] + j]] - at[at[LOWS] + j]
        for child in range(starts[j], starts[j + 1]):
            slots[at[at[CHILDREN] + child]] += bit * at[at[CHILD_STEPS] + child]


@routine
def flip(state: State, at: Ints, count: int) -> float:
    """Flip the members; return what their separate priors gain, on the log scale."""
    bits, slots, shapes = shift(state, at[BITS]), shift(state, at[SLOTS]), shift(state, at[SHAPES])
    priors, starts = shift(state, at[LOG_PRIORS]), shift(at, at[CHILD_STARTS])
    gain, ratio = 0.0, 1.0
    for member in range(count):
        j = int(state[at[MEMBERS] + member])
        old = int(bits[j])
        bits[j] = 1 - old
        state[at[at[INDICATOR_CELLS] + j]] += 1 - 2 * old
        gain += priors[2 * j + 1 - old] - priors[2 * j + old]
        if at[at[SIDES] + j] >= 0:  # B(a + 1, b - 1) / B(a, b) = a / (b - 1)
            rising = at[at[SIDES] + j] ^ old
            shapes[rising ^ 1] -= 1
            ratio *= shapes[rising] / shapes[rising ^ 1]
            shapes[rising] += 1
        for child in range(starts[j], starts[j + 1]):
            slots[at[at[CHILDREN] + child]] += (1 - 2 * old) * at[at[CHILD_STEPS] + child]
    return gain if ratio == 1 else gain + math.log(ratio)


@routine
def _grow_cluster(state: State, at: Ints) -> int:
    """Swendsen-Wang bonds, drawn only around the cluster of the first member."""
    bits, members = shift(state, at[BITS]), shift(state, at[MEMBERS])
    inside, neighbours = shift(state, at[IN_CLUSTER]), shift(state, at[NEIGHBOURS])
    interactions, degrees = shift(state, at[INTERACTIONS]), shift(state, at[DEGREES])
    inside[int(members[0])] = 1
    count, done = 1, 0
    while done < count <= LARGEST_CLUSTER:
        i = int(members[done])
        for bond in range(i * MOST_BONDS, i * MOST_BONDS + int(degrees[i])):
            j = int(neighbours[bond])
            if not inside[j] and (interactions[bond] > 0) == (bits[i] == bits[j]):
                if uniform(state) < state[at[BOND_CHANCES] + bond]:
                    inside[j], members[count] = 1, j
                    count += 1
        done += 1
    balance = 0.0
    for member in range(done):
        i = int(members[member])
        for bond in range(i * MOST_BONDS, i * MOST_BONDS + int(degrees[i])):
            j = int(neighbours[bond])
            balance += (1 - inside[j]) * (1 - 2 * abs(bits[i] - bits[j])) * interactions[bond]
    for member in range(count):
        inside[int(members[member])] = 0
    state[at[BALANCE]] = balance
    return count if count <= LARGEST_CLUSTER else 0


@routine
def choose_members(state: State, at: Ints) -> int:
    """Choose the members of a move, and say how many; none means staying.

    The kind of move is random because a fixed order of kinds would not be reversible.
    """
    bits, members, mix = shift(state, at[BITS]), shift(state, at[MEMBERS]), shift(state, at[MIX])
    spot = uniform(state) * at[INDICATORS]
    i = int(spot)
    kind = spot - i
    members[0], state[at[BALANCE]] = i, 0.0
    if kind < mix[0]:
        return _grow_cluster(state, at)
    if kind < mix[1]:
        j = at[at[PARTNERS] + i * PARTNER_COUNT + int(uniform(state) * PARTNER_COUNT)]
        members[1] = j
        return 1 if j == i else 2
    if kind < mix[2]:
        # The chance of finding a pair depends only on how many are high, which a swap keeps.
        for _ in range(_SWAP_TRIES):
            j = int(uniform(state) * at[INDICATORS])
            if bits[j] != bits[i]:
                members[1] = j
                return 2
        return 0
    return 1
