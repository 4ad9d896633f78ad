import pickle

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import qrmm
from qrmm.tables.read import read_labels

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")
FRAME = pd.DataFrame(
    {
        "pt [GeV]": [1.5, np.nan, -3e4],
        "n": [3, 1, 2],
        "kind": ["s", "b", "s"],
        "tagged": [True, False, True],
        "η": np.float32([0.25, 0.5, 1]),
        "weight": [2.0, -1.0, 0.5],
    },
    index=[7, 3, 9],
)
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "german": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", na_rep="NA"),
    "gzip": lambda frame, path: frame.to_csv(path, sep="\t", compression="gzip"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "fixed": lambda frame, path: frame.to_hdf(path, key="df"),
    "blosc": lambda frame, path: frame.to_hdf(path, key="a/df", complib="blosc", complevel=9),
    "table": lambda frame, path: frame.to_hdf(path, key="df", format="table", data_columns=["n"]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_what_pandas_writes_reads_alike(name, tmp_path):
    if name in ("fixed", "blosc", "table"):
        pytest.importorskip("tables")
    WRITERS[name](FRAME, path := tmp_path / "data")
    table = qrmm.read_features(path, missing="keep")
    assert table.names == ("pt [GeV]", "n", "tagged", "η")
    np.testing.assert_array_equal(table.values, FRAME[list(table.names)].astype("f4"))
    assert table.weights.tolist() == [2, -1, 0.5]
    assert read_labels([path], "tagged").tolist() == ["1", "0", "1"]
    if name not in ("fixed", "blosc"):
        assert read_labels([path], "kind").tolist() == ["s", "b", "s"]
    assert qrmm.read_features(path, columns=["η", "weight"]).names == ("η", "weight")
    with pytest.raises(qrmm.InputError, match="a missing value"):
        qrmm.read_features(path)


def test_pickles_in_a_pandas_file_are_never_run(tmp_path):
    pytest.importorskip("tables")

    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    FRAME.fillna(0).to_hdf(path := tmp_path / "a.h5", key="df", format="table")
    with h5py.File(path, "r+") as file:
        file["df"].attrs["info"] = np.bytes_(pickle.dumps(Trap(), 0))
    assert len(qrmm.read_features(path)) == 3
    assert not (tmp_path / "ran").exists()


@given(
    values=arrays("f4", (4, 3), elements=st.floats(-1e9, 1e9, width=32)),
    style=st.sampled_from(
        [(",", "."), (";", ","), (";", "."), ("\t", "."), (" ", "."), ("|", ".")]
    ),
    title=st.sampled_from(["", "Run 3 results\n\n", "# made on 2027-01-04, v2\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_any_numbers_survive_any_style(values, style, title, ending, tmp_path_factory):
    frame = pd.DataFrame(values, columns=["pt", "eta", "phi"])
    text = frame.to_csv(index=False, sep=style[0], decimal=style[1], lineterminator=ending)
    (path := tmp_path_factory.mktemp("t") / "a.csv").write_bytes((title + text).encode())
    np.testing.assert_array_equal(qrmm.read_features(path).values, values)
