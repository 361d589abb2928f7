"""Draw the summary page's two figures from the manual's tables: python -m benchmarks.plots"""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
BLUE, ORANGE = "#0072B2", "#D55E00"


def rows_of(page, first_column):
    """Return the cells of the table in a page whose header begins with that text."""
    text = (DOCS / page).read_text("utf-8")
    lines = text[text.index(f"| {first_column}") :].partition("\n\n")[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]


def speed(ax):
    rows = rows_of("benchmarks.md", "Job | Warm")
    ratios = [float(row[3].partition("×")[0].replace(",", "")) for row in rows]
    bars = ax.barh([row[0].replace(", ", ",\n") for row in rows], ratios, color=BLUE, log=True)
    ax.bar_label(bars, [f"{row[3]} {row[2]}" for row in rows], padding=3, fontsize=9)
    ax.set(xlim=(1, 30 * max(ratios)), xlabel="Times faster than the fastest peer, warm")
    ax.invert_yaxis()


def accuracy(ax):
    networks = [
        (float(at_100), float(at_1000), name, group)
        for group, _, _, each in rows_of("benchmarks/accuracy.md", "Networks | Geometric")
        for name, at_100, at_1000 in re.findall(r"(\w+) ([\d.]+), ([\d.]+)", each)
    ]
    at_100, at_1000, names, groups = zip(*sorted(networks), strict=True)
    places = np.arange(len(names))
    ax.plot(at_100, places, "o", color=BLUE, label="100 rows")
    ax.plot(at_1000, places, "s", color=ORANGE, label="1,000 rows")
    ax.axvline(1, color="grey", linestyle="--")
    ax.set_yticks(places, [f"{x} ({y.lower()})" for x, y in zip(names, groups, strict=True)])
    ax.set(xlim=(0, None), xlabel="KL divergence, over that of the best fixed prior")
    ax.invert_yaxis()
    ax.legend(frameon=False, loc="lower left")


if __name__ == "__main__":
    for draw, height in (speed, 3.8), (accuracy, 4.6):
        figure, ax = plt.subplots(figsize=(7.5, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax)
        figure.savefig(DOCS / "images" / f"{draw.__name__}.png", dpi=110)
