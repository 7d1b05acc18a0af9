"""The numbers that choose between methods, each with its reason.

None bears on the posterior, only on how quickly it is sampled. *Work* is counted in the state. A
unit is about one instruction, or a tenth of a nanosecond; `benchmarks/work.py` measures that.
"""

# Integrating nodes out.
MOST_COLLAPSES = 8  # by one rule; each one rewrites the whole density, so planning would crawl
FEWEST_LEAVES = 4  # fewer add hardly a dimension to a block, and their integral costs log gammas

# The smooth block.
MOST_FOR_INDEPENDENCE = 40  # dimensions; beyond, such proposals are hardly ever accepted
MOST_FOR_DIFFERENCES = 25  # dimensions; beyond, slices cost less than two densities for each
# Gradients for an effective draw, over the fourth root of the dimension. Well-centred models take
# a third of this.
MOST_LEAPFROGS = 22
HOPELESS_LEAPFROGS = 75  # in a transition; so many make it worth trying the rivals first
DIVERGING = 0.004  # share of transitions; four or more in the 1,000 of a trial are no accident

# Gibbs sampling.
MOST_ENUMERATED = 24  # values of a count; a slice costs less than trying more

# Warm-up.
HEALTHY = 0.1  # effective draws a sweep, which gives the 400 that convergence asks for at once
STICKY = 0.12  # effective draws a sweep, below which tuners are told to play safe
HOPED_FOR = 0.15  # effective draws a sweep that a trial which was given up might have reached
SHORTEST_JUDGED = 50  # sweeps; ten batch means of fewer say nothing
FEWEST_TO_JUDGE_EARLY = 500  # sweeps of warm-up; with fewer, the early windows are barely tuned
MOST_JUDGED = 48  # cells; among more, the worst is mostly noise
JOINT_MARGIN = 1.5  # a trial's effective draws are uncertain by about this factor
GIBBS_MARGIN = 2  # as above, and a short trial flatters Gibbs sweeps, which stick unseen
DIVERGENCE_DISCOUNT = 0.5  # mending divergences by Gibbs sweeps about doubles the work
MOST_REPEATS = 25  # sweeps for a draw; if more are needed, the user should see that
MOST_REPEATED_WORK = 3e6  # for a draw: a thousand then take about a second
FORGETTING = 8  # autocorrelation times that a chain below a cut runs, which leaves e⁻¹⁶ of its past
MOST_INNER_SWEEPS = 2000  # below a cut, for each draw above it
