"""The pseudo-counts of `priors.Hierarchical`, learned from the counts by empirical Bayes.

The prior of a table's row θ is a mixture. Each *component* pairs a trend with a spread:

- A *trend* predicts the row's mean m from the table's other rows (`trends.py`).
- A *spread* says how θ scatters around m. A smooth spread of strength s is θ ~ Dirichlet(s·m).
  A peaked spread draws one state from m, and gives it most of the pseudo-counts.

`learning.py` finds the pseudo-counts in four steps:

1. Score each component on each row, by the likelihood of the row's counts (`components.py`).
2. Weigh the components for each table by what the other tables chose, and then for each row by the
   scores of the table's other rows.
3. Replace each row's posterior, a mixture of Dirichlets, by the one Dirichlet(n + α) that has its
   mean and about its variance (moment matching).
4. Give each parent back the main effect that smoothing took from it (`main_effects.py`).

Each row's Dirichlet is then its marginal posterior. `shared_factors.py` says how they covary, and
`biases.py` where an effect is left biased.

Models from earlier releases' files keep the *untilted* rule that they were fitted by. It has no
step 4, one more trend, and the capped `curvature_bound` for two states too. Saved models depend on
the constants of both rules, so to change one, add a rule. `docs/default-priors.md` says how they
were chosen.

A network's tables are small, so the time goes on calls of NumPy and not on arithmetic. Many tables
are therefore worked on at once (`batches.py`), through one sparse design matrix (`rows.py`). The
row is the last axis of every array, since NumPy is slow along a short one.

Azzimonti, Corani and Zaffalon, "Hierarchical estimation of parameters in Bayesian networks", also
let the rows of a table borrow from each other through a hyper-prior. The trends and peaks here
are not theirs.
"""
