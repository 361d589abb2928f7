"""The default prior of a Gaussian node whose configurations are too thin to stand alone.

It is a linear mixed model, fitted by empirical Bayes. In standard units, the intercept and slopes
b_c of configuration c are

    b_c = Z_c g + d_c,        y ~ Normal(b_c · (1, x), σ_c²).

The *shared effects* g are those of an analysis of variance over the discrete parents, and d_c is
what is left. Both are normal around 0, in *components* that each have one variance. Those of the
additive regression are wide. The others are learned, so they shrink to it as far as the data bears.

    design.py         Z and its components, and whether to pool at all
    coefficients.py   the posterior of g and d, given all variances
    variances.py      the prior that the σ_c² share
    learning.py       the variances of the components, by empirical Bayes
    axes.py           standard axes, for error bars
    estimator.py      the M-step and the posterior under that prior
"""
