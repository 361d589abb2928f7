"""Solving many small positive definite systems at once, by Gauss–Jordan elimination.

LAPACK takes longer to be called for a system of seven unknowns than to solve it. Here the systems
lie side by side along a last axis of *lanes*, so that each step is one vector operation. *Sweeping*
pivot k of the matrix A, with the target b as one more column, does

    row k ← row k / A[k, k],        row i ← row i − A[i, k] · row k   for each other i,

and keeps in column k what the same steps make of the identity. After all pivots, A holds its
inverse and b the solution. A positive definite matrix needs no exchange of rows.
"""

from bnlearn_params.arrays import Floats
from bnlearn_params.jit import KernelFamily

SWEEPS = KernelFamily("sweeps", 0.7)


def sweep(matrices: Floats, targets: Floats) -> None:
    """Invert and solve in place. Axes: (table, unknown, unknown, lane), (table, unknown, lane)."""
    if SWEEPS.pays():
        _sweep_compiled(matrices, targets)
        return
    with SWEEPS.uncompiled():
        for k in range(matrices.shape[1]):
            factors = matrices[:, :, k].copy()
            matrices[:, :, k] = 0
            matrices[:, k, k] = 1
            row, target = matrices[:, k] / factors[:, k, None], targets[:, k] / factors[:, k]
            matrices -= factors[:, :, None] * row[:, None]
            targets -= factors * target[:, None]
            matrices[:, k], targets[:, k] = row, target


@SWEEPS.vector_kernel
def _sweep_compiled(a: Floats, b: Floats) -> None:
    """Do the same arithmetic as the NumPy loop above, and so give the same bits."""
    tables, size, _, lanes = a.shape
    for t in range(tables):
        for k in range(size):
            # Column k holds each row's factor, so in each row it is the last to change.
            for lane in range(lanes):
                b[t, k, lane] /= a[t, k, k, lane]
            for j in range(size):
                for lane in range(lanes if j != k else 0):
                    a[t, k, j, lane] /= a[t, k, k, lane]
            for lane in range(lanes):
                a[t, k, k, lane] = 1 / a[t, k, k, lane]
            for i in range(size):
                if i == k:
                    continue
                for lane in range(lanes):
                    b[t, i, lane] -= a[t, i, k, lane] * b[t, k, lane]
                for j in range(size):
                    for lane in range(lanes if j != k else 0):
                        a[t, i, j, lane] -= a[t, i, k, lane] * a[t, k, j, lane]
                for lane in range(lanes):
                    a[t, i, k, lane] = 0 - a[t, i, k, lane] * a[t, k, k, lane]
