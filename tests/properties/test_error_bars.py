"""Error bars under the features in combination. No oracle is needed for these relations."""

import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp
from tests.properties.studies import Selection, each_study


def bars(study, model):
    """Return the intervals of a query and of an effect."""
    a, b = (("a", 1), ("b", 1)) if study.has("time") else "ab"
    frames = bp.credible_interval(model, b), bp.effect(model, b, a)
    return np.concatenate([frame[["lower", "upper"]].to_numpy() for frame in frames])


@each_study(Selection.GAPPY, most=3)
def test_intervals_with_gaps_survive_a_file_and_an_empty_update(study, tmp_path):
    model = study.fit(em=bp.EMOptions(start=study.truth, max_iter=60))
    want = bars(study, model)
    assert (want[:, 0] <= want[:, 1]).all()
    bp.save(model, tmp_path / "model.json")
    loaded = bp.load(tmp_path / "model.json")
    assert bars(study, loaded) == pytest.approx(want, abs=1e-6)
    updated = study.update(loaded, study.frame[:0], em=None)
    assert bars(study, updated) == pytest.approx(want, abs=0.01)


@each_study(Selection.GAPPY, most=3)
def test_a_case_that_is_copied_within_its_cluster_tells_no_more(study):
    """Four times the rows would halve an interval. It may grow, as the prior has less say."""
    copies = [study.frame.assign(id=4 * study.frame["id"] + k) for k in range(4)]
    tables = study.frame, pd.concat(copies, ignore_index=True)
    widths = []
    for table, size in zip(tables, (1, 4), strict=True):
        design = bp.Survey(study.options.get("weights"), cluster=table["id"].to_numpy() // size)
        widths.append(np.ptp(bars(study, study.fit(table, weights=design)), axis=1).sum())
    assert 0.8 < widths[1] / widths[0] < 1.5
