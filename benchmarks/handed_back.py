"""Refine other people's network files, write them back, and open the results in other readers.

The files are not ours to ship. EXPERT_FILES names a folder of .dne, .net, .xdsl, .bif and .xml.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import bnlearn_params as bp
from benchmarks.tools import RSCRIPT, has_r, table

CASES = 40
FORMATS = {".dne": "DNE", ".net": "NET", ".xdsl": "XDSL", ".bif": "BIF", ".xml": "XMLBIF"}
# What may differ, found here by plain patterns and not by the package's own readers.
LINE_COMMENT = re.compile(rb'"(?:[^"\\]|\\.)*"|((?://|%)[^\r\n]*)', re.DOTALL)
TABLES = re.compile(
    rb"\b(?:probs|numcases|functable|belief|chance|data|experience)\s*=[^;]*;"
    rb"|<(probabilities|resultingstates|strengths|parameters|TABLE)>.*?</\1>"
    rb"|(?<=[</])(?:cpt|deterministic|noisymax)\b",
    re.DOTALL,
)
NUMBER = re.compile(rb"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")

# Each prints every number of every table. They run apart, since a reader may crash or hang.
PGMPY = """
from pgmpy import readwrite
name = {"net": "NET", "xdsl": "XDSL", "bif": "BIF", "xml": "XMLBIF"}[path.rpartition(".")[2]]
model = getattr(readwrite, name + "Reader")(path).get_model()
numbers = [x for cpd in model.get_cpds() for x in cpd.values.ravel()]
"""
PYAGRUM = """
import pyagrum
model = pyagrum.BayesNet()
name = {"net": "NET", "xdsl": "XDSL", "bif": "BIF", "xml": "BIFXML"}[path.rpartition(".")[2]]
getattr(model, "load" + name)(path)
numbers = [x for node in model.nodes() for x in model.cpt(node).toarray().ravel()]
"""
R = """
path <- commandArgs(TRUE)[1]
model <- if (endsWith(path, "net")) bnlearn::read.net(path) else bnlearn::read.bif(path)
cat("\\n", unlist(lapply(model, function(node) as.vector(node$prob))))
"""


def readers():
    def in_python(code):
        return [sys.executable, "-c", f"import sys; path = sys.argv[1]{code}print('\\n', *numbers)"]

    found = {
        "pgmpy": (in_python(PGMPY), (".net", ".xdsl", ".bif", ".xml")),
        "pyAgrum": (in_python(PYAGRUM), (".net", ".xdsl", ".bif", ".xml")),
    }
    return found | ({"R bnlearn": ([RSCRIPT, "-e", R], (".net", ".bif"))} if has_r() else {})


def finds_the_numbers(command, path, network):
    """Readers order cells in their own ways, so only the sorted numbers are compared."""
    try:
        run = subprocess.run([*command, path], capture_output=True, timeout=60, check=True)
        theirs = np.sort(np.array(run.stdout.splitlines()[-1].split(), float))
        ours = np.sort(np.concatenate([network.cpt(x).values for x in network.nodes], axis=None))
    except (subprocess.SubprocessError, ValueError, IndexError):
        return False
    return theirs.shape == ours.shape and np.allclose(theirs, ours, atol=1e-3)


def all_but_the_tables(path):
    content = path.read_bytes()
    if path.suffix == ".bif":
        return NUMBER.sub(b"", content)
    if path.suffix in (".dne", ".net"):  # whose comments on rows may hold a semicolon
        content = LINE_COMMENT.sub(lambda match: b"" if match[1] else match[0], content)
    return TABLES.sub(b"", content).split()


def made_up_cases(network):
    """Draw every state alike, so that the cases go against zeros and deterministic nodes too."""
    random = np.random.default_rng(0)
    is_over_time = any(parent not in network.nodes for parent, _ in network.structure.edges)
    cases = {}
    for node in network.nodes:
        states = np.array(network.states(node), object)
        cases[node] = random.choice(states, CASES) if len(states) else random.normal(size=CASES)
    for node in network.structure.static:
        cases[node] = np.repeat(cases[node][:1], CASES)
    return bp.Sequences(cases) if is_over_time else cases


def refine(source, result):
    """Return the expert's network and the refined one, having checked the file that is written."""
    expert = bp.load(source, partial=True)
    bp.save(expert, result, like=source)
    assert result.read_bytes() == source.read_bytes(), "an unchanged model gave other bytes"
    model = bp.fit(expert, made_up_cases(expert), prior=bp.priors.Expert(expert, 10, per_row=True))
    bp.save(model, result, like=source)
    again = bp.load(result, partial=True)
    assert again.structure == expert.structure
    for node in model.nodes:
        assert np.allclose(again.cpd(node).to_frame(), model.cpd(node).to_frame(), rtol=1e-11)
    assert all_but_the_tables(result) == all_but_the_tables(source), "more than tables changed"
    return expert, model


def handed_back():
    folder = os.environ.get("EXPERT_FILES")
    if not folder:
        print("\nSet EXPERT_FILES to a folder of network files.")
        return
    counts, others, misses = Counter(), readers(), []
    with tempfile.TemporaryDirectory() as scratch:
        for source in sorted(x for x in Path(folder).iterdir() if x.suffix in FORMATS):
            suffix, result = source.suffix, Path(scratch, source.name)
            counts[suffix, "files"] += 1
            try:
                expert, model = refine(source, result)
            except (bp.BayesNetError, AssertionError) as error:
                misses.append([source.name, str(error).rpartition(source.name)[2][:110]])
                continue
            counts[suffix, "handed back"] += 1
            for name, (command, suffixes) in others.items():
                if suffix in suffixes and finds_the_numbers(command, source, expert):
                    counts[suffix, name, "before"] += 1
                    if finds_the_numbers(command, result, model):
                        counts[suffix, name, "after"] += 1
                    else:
                        misses.append([source.name, f"{name} reads only the original"])
    rows = (
        [title, counts[suffix, "files"], counts[suffix, "handed back"]]
        + [f"{counts[suffix, x, 'after']} of {counts[suffix, x, 'before']}" for x in others]
        for suffix, title in FORMATS.items()
        if counts[suffix, "files"]
    )
    table("Files handed back", ["Format", "Files", "Handed back", *others], rows)
    table("Misses", ["File", "Cause"], misses)
