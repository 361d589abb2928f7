"""Our encoder of text columns gives what Arrow's does."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bnlearn_params as bp
from bnlearn_params.data.readers import strings
from tests.oracle import blanked

# Lengths on both sides of a word's and of two, and strings that differ only in the middle.
PARTS = st.sampled_from(["", "a", "b", "\0", "é", "1234567", "12345678", "87654321"])
CELLS = st.none() | st.lists(PARTS, max_size=6).map("".join)


@given(st.lists(CELLS, max_size=40), st.integers(0, 9), st.booleans())
def test_strings_are_numbered_as_arrow_does(cells, skip, is_large):
    array = pa.array(cells * 2, pa.large_string() if is_large else pa.string())[skip:]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strings, "LONG_COLUMN", 0)
        patch.setattr(strings.STRINGS, "is_on", True)
        ours, theirs = strings.dictionary_encoded(array), array.dictionary_encode()
    ours.validate(full=True)
    assert ours.indices.to_pylist() == theirs.indices.to_pylist()
    assert ours.dictionary == theirs.dictionary


@pytest.mark.parametrize("labels", [1, 127, 128, 5000])
@pytest.mark.parametrize("pattern", ["{}", "the same start {:04} and the same end"])
def test_many_labels_are_numbered_as_they_appear(labels, pattern):
    codes = np.arange(strings.LONG_COLUMN) % labels
    cells = [pattern.format(code) for code in codes]
    strings.STRINGS.pays(1e9)
    encoded = strings.dictionary_encoded(pa.array(cells))
    assert encoded.indices.type == (pa.int8() if labels < 128 else pa.int32())
    assert encoded.indices.to_pylist() == codes.tolist()
    assert encoded.dictionary.to_pylist() == cells[:labels]


def test_long_text_columns_count_as_categoricals_do(tmp_path):
    alarm, path = bp.example("alarm"), tmp_path / "cases.csv"
    data = blanked(bp.sample(alarm, strings.LONG_COLUMN + 100, seed=0), 0.1)
    text = data.astype("string[pyarrow]")
    data[3:].to_csv(path, index=False)
    for source in (text[3:], pd.concat([text[3:50], text[50:]]), pa.table(text)[3:], path):
        assert bp.count(alarm, source) == bp.count(alarm, data[3:])
