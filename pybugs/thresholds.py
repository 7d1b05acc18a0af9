"""The numbers that choose between methods, each with its reason.

None bears on the posterior, only on how quickly it is sampled. *Work* is counted in the state. A
unit is about one instruction, or a tenth of a nanosecond; `benchmarks/work.py` measures that.
"""

# Writing the density.
LARGEST_INLINED = 2500  # operations in one expression; larger kernels are slow to compile
MOST_PIECES = 16  # into which inlining splits a step by what its rows read; each costs a kernel
FEWEST_CONDENSED = 48  # rows; below, a kernel for the distinct ones costs more than it saves
MOST_DISTINCT = 0.6  # share of the rows; with more, the addend stays in a loop that runs anyway
FEWEST_USES = 3  # of each value of a costly part, to repay storing it and fetching it by lane
LONGEST_PLAIN_SUM = 320  # longer ones are stored in runs, so that one changed element costs one run

# Integrating nodes out.
MOST_TABLE_ENTRIES = 20_000_000  # for labels or a factorisation: each array of them takes 160 MB
MOST_LABEL_VALUES = 128  # a link between two labels costs the square of this in every gradient
MOST_WRITTEN_OUT = 9  # values or pairs that get a kernel each; more share one, to compile sooner
MOST_UPDATES_A_READ = 150  # of a factorisation, for each cell that the plain gradient would read
FEW_UPDATES = 50_000  # a factorisation of this size takes some 40 µs, which is always affordable
MOST_COLLAPSES = 8  # by one rule; each one rewrites the whole density, so planning would crawl
FEWEST_LEAVES = 4  # fewer add hardly a dimension to a block, and their integral costs log gammas

# The smooth block.
SMALL_BLOCK = 12  # dimensions, up to which a full metric and short steps cost next to nothing
MOST_ROTATED_AREAS = 1200  # spatial centring multiplies by a dense matrix, which then fills 11 MB
MOST_FOR_DIFFERENCES = 25  # dimensions; beyond, slices cost less than two densities for each
# Gradients for an effective draw, over the fourth root of the dimension. Well-centred models take
# 6 to 10.
MOST_LEAPFROGS = 22
HOPELESS_LEAPFROGS = 75  # in a transition; so many make it worth trying the rivals first
DIVERGING = 0.004  # share of transitions; five or more in the 1,000 of a trial are no accident
DIVERGING_OFTEN = 0.02  # share of a window's transitions, beyond which steps are made shorter
FEWEST_TRANSITIONS = 40  # in a window, for that share to be judged

# The metric of NUTS. A direction joins it if the variance along it is off by one of these factors.
ODD_VARIANCE = 1.8  # smaller ones arise from the noise of a few hundred draws
VERY_ODD_VARIANCE = 4.0  # once the directions cost as much as the gradient: it halves the steps
ODD_VARIANCE_IF_SMALL = 1.2  # few dimensions leave little noise
RANKS = 40, 128  # the least and most room for directions; between, the gradient's cost decides
LARGEST_METRIC = 2_000_000  # numbers, which every chain holds and every step reads
MISLED_STEP = 0.15  # a good metric allows steps near 1, so below this the curvature's is dropped

# Independence proposals.
MOST_FOR_INDEPENDENCE = 40  # dimensions; even on a nearly normal density NUTS wins from about 20
LEAST_NUTS_WORK = 0.3  # beside a unit of theirs, since proposals alone can stick in an unseen tail
NUTS_TIME = 1.6  # the autocorrelation time of NUTS that they must beat, taken cautiously
SKEW_EVIDENCE = 2.5  # log likelihood that a skew must gain; noise gives that once in 40 times
SPARE_WORK = 4e7  # for more draws to fit them to: about 4 ms, which no one notices
MOST_SPARE_DRAWS = 1500  # beyond, fitting takes longer than drawing

# Variable selection.
MOST_SWITCHED = 1200  # coefficients with an indicator; a sweep costs their square at least
MOST_UNSWITCHED = 120  # others that move along; being in every model, they cost their cube
MOST_SWITCHES = 3  # indicators of one coefficient, which has a variant for each of their settings
MOST_PREDICTORS = 12  # each costs an analysis of the whole density
LARGEST_DESIGN = 60_000_000  # rows × coefficients, a dense matrix of 480 MB
FEWEST_ROWS_OF_AN_EFFECT = 8  # with fewer, it is too far from normal to be proposed as such
FEW_COEFFICIENTS = 64  # so many are factorised in microseconds, however sparse the design
JOINT_DRAW_PREMIUM = 200  # for more: their cube, over the terms that single updates would read

# Gibbs sampling.
MOST_ENUMERATED = 24  # values of a count; trying more costs as much as several slices

# Warm-up.
HEALTHY = 0.1  # effective draws a sweep, which gives the 400 that convergence asks for at once
STICKY = 0.12  # effective draws a sweep, below which tuners are told to play safe
HOPED_FOR = 0.15  # effective draws a sweep that a trial which was given up might have reached
SHORTEST_JUDGED = 50  # sweeps; ten batch means of fewer say nothing
FEWEST_TO_JUDGE_EARLY = 500  # sweeps of warm-up; with fewer, the early windows are barely tuned
MOST_JUDGED = 48  # cells; among more, the worst is mostly noise
RIVAL_MARGIN = 1.5  # two trials of one strategy typically differ by this factor
GIBBS_MARGIN = 2  # as above, and a short trial flatters Gibbs sweeps, which stick unseen
DIVERGENCE_DISCOUNT = 0.5  # mending divergences by Gibbs sweeps about doubles the work
MOST_REPEATS = 25  # sweeps for a draw; if more are needed, the user should see that
MOST_REPEATED_WORK = 3e6  # for a draw: a thousand then take a third of a second
FORGETTING = 8  # autocorrelation times that a chain below a cut runs, which leaves e⁻¹⁶ of its past
MOST_INNER_SWEEPS = 2000  # below a cut, for each draw above it

# The search for modes.
FEWEST_TO_SEARCH = 100  # sweeps of warm-up; whoever asks for fewer wants no warm-up to speak of
SEARCH_SWEEPS = 600  # the search may do the work of so many: 15% of a default run of four chains
LARGE_SEARCH_SWEEPS = 75  # where that would take over a second, since the search has one thread
SEARCH_WORK = 2e8  # it may always do this much, which is a small part of starting Python
RUGGED_SEARCH_WORK = 8e9  # about a second, once there are signs of several modes
IDLE_ROUNDS = 4  # without news end it; they miss 1 in 50 of the basins that hold 4% of starts
MOST_SEARCHES = 3  # each begins where the last one led the chains
MOST_DISCRETE_SEARCHED = 8  # cells; they have no gradient, so each adds much to every climb
MOST_FOR_COVARIANCE = 48  # dimensions; beyond, importance sampling fails and the algebra is costly
MOST_FOR_SPARE_JUMPS = 12  # dimensions; beyond, a mixture seldom fits a curved ridge well enough
MOST_REGIONS = 64  # each adds to the cost of every jump
MOST_VISITS = 4  # each costs a third of a chain's warm-up
NEGLIGIBLE = 10.0  # a log ratio of masses: the lighter would get one of 20,000 draws
NOTABLE = 6.0  # a log ratio of guessed masses, within which scouts set out from a peak
NEWS = 0.02  # of the mass found so far; one more of up to 50 equal modes is still news
GUESS_ERROR = 0.8  # of a guessed log mass, for each dimension; the worst seen, with t tails
WORTH_JUMPS = 3e-4  # a share of the mass that a default run would draw about once
WORTH_FULL_EFFORT = 0.02  # a share that decides where a 95% interval ends
