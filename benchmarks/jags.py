"""The posterior of a binary network with gaps in JAGS, written in the two ways that experts use.

The parameter p[j] is the probability of the second state in row j of the tables, and is uniform.
"""

import itertools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.tools import RSCRIPT


def has_jags():
    command = [RSCRIPT, "-e", "library(rjags)"]
    return bool(RSCRIPT) and subprocess.run(command, capture_output=True).returncode == 0


def table_rows(network):
    """Return each node's first row among all tables, and the (node, parent) matrix of strides."""
    nodes = list(network.nodes)
    strides = np.zeros((len(nodes), len(nodes)), int)
    for own, v in zip(strides, nodes, strict=True):
        for place, u in enumerate(reversed(network.parents(v))):
            own[nodes.index(u)] = 2**place
    return np.cumsum([0, *(strides.sum(1) + 1)]), strides


def augmented(network, codes):
    """Each gap is a node, so p is conjugate. Families with no gap are folded into the prior."""
    firsts, strides = table_rows(network)
    counts, lines, data = np.ones((firsts[-1], 2), int), [], {}
    for v, own in enumerate(strides):
        is_complete = (codes[:, [*own.nonzero()[0], v]] >= 0).all(1)
        np.add.at(counts, (firsts[v] + codes[is_complete] @ own, codes[is_complete, v]), 1)
        data[f"rows{v}"] = np.flatnonzero(~is_complete) + 1
        row = "".join(f" + {own[u]} * x[i, {u + 1}]" for u in own.nonzero()[0])
        lines.append(f"for (i in rows{v}) {{ x[i, {v + 1}] ~ dbern(p[{firsts[v] + 1}{row}]) }}")
    lines.append(f"for (j in 1:{firsts[-1]}) {{ p[j] ~ dbeta(counts[j, 2], counts[j, 1]) }}")
    return lines, data | {"counts": counts, "x": np.where(codes < 0, np.nan, codes)}


def marginalised(network, codes):
    """The gaps of each distinct row are summed out of the joint table, by the zeros trick."""
    firsts, strides = table_rows(network)
    distinct, cases = np.unique(codes, axis=0, return_counts=True)
    states = np.array(list(itertools.product((0, 1), repeat=len(strides))))
    allowed = ((distinct[:, None] == states) | (distinct[:, None] < 0)).all(2)
    cells = firsts[:-1] + states @ strides.T + states * firsts[-1] + 1
    product = " * ".join(f"theta[cells[, {v + 1}]]" for v in range(len(strides)))
    lines = [
        f"for (j in 1:{firsts[-1]}) {{ p[j] ~ dbeta(1, 1) }}",
        "theta <- c(1 - p, p)",
        f"joint <- {product}",
        "zero ~ dpois(-inprod(cases, log(allowed %*% joint)))",
    ]
    return lines, {"cells": cells, "allowed": allowed, "cases": cases, "zero": 0}


def _in_r(array):
    numbers = ", ".join(f"{x:g}" for x in np.ravel(array, "F").astype(float)).replace("nan", "NA")
    shape = ", ".join(map(str, np.shape(array)))
    return f"structure(c({numbers}), .Dim = c({shape}))" if np.ndim(array) > 1 else f"c({numbers})"


def run_jags(lines, data, chains, draws):
    """Return the seconds of warm-up and sampling, and p with the axes (chain, draw, row)."""
    with tempfile.TemporaryDirectory() as folder:
        model, values = Path(folder, "model.bug"), Path(folder, "data.R")
        model.write_text("\n".join(["model {", *lines, "}"]))
        values.write_text("".join(f"{name} <- {_in_r(x)}\n" for name, x in data.items()))
        command = [
            RSCRIPT,
            Path(__file__).with_suffix(".R"),
            model,
            values,
            str(chains),
            str(draws),
        ]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    numbers = np.array(done.stdout.split(), dtype=float)
    return numbers[0], numbers[1:].reshape(chains, draws, -1)
