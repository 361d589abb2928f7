"""Write the seeded samples in this folder: python datasets/make.py"""

from pathlib import Path

import numpy as np
import pandas as pd

import bnlearn_params as bp

HERE = Path(__file__).parent


def visits(patients=200, weeks=12):
    """Return weekly visits of patients who fall ill and recover. A sixth of them are missed."""
    random, is_ill = np.random.default_rng(0), np.zeros((patients, weeks), dtype=bool)
    is_ill[:, 0] = random.random(patients) < 0.3
    for week in range(1, weeks):
        is_ill[:, week] = random.random(patients) < np.where(is_ill[:, week - 1], 0.8, 0.1)
    is_ill, dates = is_ill.ravel(), pd.date_range("2025-01-06", periods=weeks, freq="7D")
    rows = pd.MultiIndex.from_product(
        [[f"p{k}" for k in range(patients)], dates], names=["patient", "date"]
    ).to_frame(index=False)
    rows["symptom"] = np.where(random.random(len(rows)) < np.where(is_ill, 0.75, 0.1), "yes", "no")
    rows["marker"] = random.normal(np.where(is_ill, 8, 5), 1.2).round(1)
    return rows[random.random(len(rows)) > 1 / 6]


def main(folder=HERE):
    for name, rows in (("asia", 5000), ("alarm", 1000)):
        cases = bp.sample(bp.example(name), rows, seed=0)
        cases.to_csv(folder / f"{name}.csv", index=False)
        blank = np.random.default_rng(0).random(cases.shape) < 0.2
        cases.mask(blank).to_csv(folder / f"{name}_gaps.csv", index=False)
    visits().to_csv(folder / "visits.csv", index=False)


if __name__ == "__main__":
    main()
