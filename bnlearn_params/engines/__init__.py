"""The engines: inference on a factor graph whose variables and states are only numbers.

They know nothing of names or of kinds of node. A verb states a `Task`, gets a `Solver` for its rows
from `choice.py`, and runs that with any `Values` of the parameters. Start at `solver.py`.

From the top down, each importing only from those below it:

    e_step.py         prepares a block of rows once for all the iterations of EM
    choice.py         picks the cheapest engine for a batch of rows

    sequences/        the interface algorithm and the Kalman filter, for networks over time
    junction_tree/    one tree for many rows, which run side by side
    components/       conditions on each row first, and then eliminates what is left

    counting/         counts and likelihoods of complete rows, which need no inference
    elimination/      pruning, and orders of elimination
    sampling/         random variates, ancestral sampling, and counts of many completions at once

    solver.py         what every engine offers
    factor_graph.py   what every engine is given
    mixtures.py       the answer about a continuous variable
    density.py        factors that are computed, and not looked up
    limits.py         what happens to a job that is too large
    gaussian/         the algebra of linear Gaussian densities
    simd/             vector instructions for the compiled kernels
"""
