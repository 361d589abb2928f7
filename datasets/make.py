"""Write the seeded samples in this folder: python datasets/make.py"""

from pathlib import Path

import numpy as np

import bnlearn_params as bp

HERE = Path(__file__).parent


def main(folder=HERE):
    for name, rows in (("asia", 5000), ("alarm", 1000)):
        cases = bp.sample(bp.example(name), rows, seed=0)
        cases.to_csv(folder / f"{name}.csv", index=False)
        blank = np.random.default_rng(0).random(cases.shape) < 0.2
        cases.mask(blank).to_csv(folder / f"{name}_gaps.csv", index=False)


if __name__ == "__main__":
    main()
