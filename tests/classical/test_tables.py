import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import qrmm

VALUES = np.array([[1.5, -2e-3, 0], [3, 4.25, 1e6]], np.float32)


@pytest.mark.parametrize("name", ["reference_c46.csv", "reference_rmm.csv.gz"])
def test_the_authors_tables_match_their_events(golden, name):
    recipe = qrmm.Features(exclude="m_b_j")
    expected = qrmm.read_features(golden / "events.root", recipe, selection="none")
    found = qrmm.read_features(golden / name, recipe)
    assert found.names == expected.names
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-4, atol=1e-6)


def test_part_of_the_authors_c46_is_not_taken_silently(golden, tmp_path, caplog):
    rows = np.loadtxt(golden / "reference_c46.csv", str, delimiter=",")
    np.savetxt(path := tmp_path / "a.csv", rows[:, :-1], "%s", ",")
    assert "h_bj_j" in qrmm.read_features(path).names
    assert "not exactly the 46 zones" in caplog.text


def test_matrices_without_the_factor(golden, tmp_path):
    matrices = qrmm.rmm(qrmm.read_events(golden / "events.root"), 7).reshape(60, -1)
    header = "run,event,weight,in_entry," + ",".join(
        f"R{i:02}C{j:02}" for i in range(36) for j in range(36)
    )
    np.savetxt(
        path := tmp_path / "a.csv",
        np.c_[np.full((60, 4), 2), matrices],
        "%.9g",
        ",",
        header=header,
        comments="",
    )
    with pytest.raises(ValueError, match="--slots"):
        qrmm.read_features(path)
    found = qrmm.read_features(path, qrmm.Features("rmm", slots=7))
    np.testing.assert_allclose(found.values, matrices, rtol=1e-6)
    assert set(found.weights) == {2}


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c,weight,label\n1.5,-2e-3,0,2,0\n3,4.25,1e6,-1,0\n",
        '\ufeffMy table\r\n\r\n"Event";"a";"b";"c";"Weight"\r\n'
        ";;;;\r\n1;1,5;-0,002;0;2\r\n2;3;4,25;1E6;-1",
        "# a b c weight\n 1.5  -2e-3 0 2\n\n3 4.25 1e6 -1\n",
        ",a, b, c, WEIGHT,\n0,1.5, -2e-3, 0, 2,\n1,3, 4.25, 1e6, -1,\n",
        "a\tb\tc\tweight\n1.5\t-2e-3\t0\t2\na\tb\tc\tweight\n3\t4.25\t1e6\t-1\n",
        "a,b,c,Event Weight,Is Signal,note\n1.5,\u22122e-3,0,2,1,\n3,4.25,1e6,-1,1,see; me\n",
        "a,b,c,mcWeight\n[GeV],rad,GeV,-\n1.5,-2e-3,False,2\n3,4.25,1e6,-1\n",
        "p,q,r,s,t,a,b,c,weight\nu,v,w,x,y,1.5,-2e-3,0,2\nu,v,w,x,y,3,4.25,1e6,-1\n",
        'a,b,c,weight\n"1,5","-0,002",0,2\n3,"4,25",1e6,-1\n',
        'a,b,c,weight\n1.5,-0.002,0,2\n3,4.25,"1,000,000.0",-1\n',
        "a;b;c;weight\n1,5;-0,002;0;2\n3;4,25;1.000.000,0;-1\n",
        "a;b;c;weight\n1,5;-0,002;0;2\n3;4,25;1\xa0000\xa0000;-1\n",
        "a;b;c;weight\n1.5;-0.002;0;2\n3;4.25;1'000'000;-1\n",
        'note,a,b,c,weight\n"two\nlines",1.5,-2e-3,0,2\n4 tops,3,4.25,1e6,-1\n',
        "DSID,a,unused,b,c,weight,blank\n410000,1.5,,-2e-3,0,2,\n410000,3,,4.25,1e6,-1,\n",
    ],
)
def test_a_users_csv_in_its_many_forms(text, tmp_path):
    (path := tmp_path / "table").write_bytes(text.encode())
    table = qrmm.read_features(path)
    assert (table.names, table.weights.tolist()) == (("a", "b", "c"), [2, -1])
    np.testing.assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n3,\n5,6\n", "line 3: b is '', a missing value"),
        ("a,b\n1,2\n3\n5,6\n", "line 3: 1 values under 2"),
        ("a,b\n1,2\n3,4,5\n5,6\n", "line 3: 3 values"),
        ("a,b\n1,2\nn/a,4\n", "line 3: a is 'n/a'"),
        ("a,b\n1,2\n3,nan\n", "line 3: b is 'nan'"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("a,b\n1,2\n#N/A,4\n5,6\n", "line 3: a is '#N/A'"),
        ("#DIV/0!,2\n3,4\n", "line 1: x0 is '#DIV/0!'"),
        ("a,b,c\nn/a,n/a,1\n1,2,3\n", "line 2: a is 'n/a'"),
        ("a,b,c\nx,y,1\n1,2,3\n", "line 2: this is neither"),
        ("a,b\n1 GeV,2\n3 GeV,4\n", "line 2: a is '1 GeV'"),
        ("a b\n1 2\n3 4 5\n6 7\n", "line 3: 3 values"),
        ("a,label\n1,5,0\n2,5,0\n", "line 1: 2 names above 3 values"),
        ("a\tb\n1,918\t2\n950\t3\n", "'1,918' has a decimal or a thousands comma"),
        ("a;b\n1.918;0,5\n", "line 2: a is '1.918', in a table with both"),
        ("event,a\n1,2\n2,3\nTotal,5\n", "line 4: this row is a summary"),
        ("a,weight,genWeight\n1,2,3\n", "weight and genWeight"),
        ('a,note\n1,"x\n2,y\n3,z"\n4,w\n', "line 2: a quotation mark is not closed"),
        ("Dear colleague\n", "neither an event file nor a table"),
    ],
)
def test_bad_csv(text, cause, tmp_path):
    (path := tmp_path / "table.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        qrmm.read_features(path)


@pytest.mark.parametrize("header", [",0,1,2,label", "0,1,2"])
def test_the_column_numbers_of_pandas_are_no_event(header, tmp_path):
    rows = ["1.5,-2e-3,0", "3,4.25,1e6"]
    rows = [f"{i},{row},1" for i, row in enumerate(rows)] if "label" in header else rows
    (path := tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    table = qrmm.read_features(path)
    assert table.names == ("x0", "x1", "x2")
    np.testing.assert_array_equal(table.values, VALUES)


def test_matrix_columns_in_any_order(golden, tmp_path):
    rows = np.loadtxt(original := golden / "reference_rmm.csv.gz", str, delimiter=",")
    np.savetxt(path := tmp_path / "a.csv", rows[:, rows[0].argsort()], "%s", ",")
    np.testing.assert_array_equal(
        qrmm.read_features(path).values, qrmm.read_features(original).values
    )


def test_a_spreadsheet_is_named_as_one(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.xlsx", "w") as file:
        file.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(ValueError, match="spreadsheet"):
        qrmm.read_features(path)


def test_numpy_and_hdf5(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    np.save(tmp_path / "b.npy", np.rec.fromarrays([*VALUES.T, [0, 1]], names="a,b,c,label"))
    np.savez(tmp_path / "c.npz", X=VALUES, y=[0, 0], weights=[2, 3])
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.update(dict(zip("abc", VALUES.T, strict=True)))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(qrmm.read_features(path).values, VALUES)
    assert qrmm.read_features(tmp_path / "c.npz").weights.tolist() == [2, 3]
    np.save(tmp_path / "code.npy", np.array([print]))
    with pytest.raises(ValueError, match="allow_pickle"):
        qrmm.read_features(tmp_path / "code.npy")


def test_a_table_and_the_events_behind_it_are_recognised_as_the_same(cli):
    cli("features", "bundled:sh500", "--out", "a.csv")
    assert "same events" in cli(
        "compare", "--background", "a.csv", "--signal", "bundled:sh500", fails=True
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["zones"],
        ["rmm", "FILE"],
        ["rmm", "FILE", "--event", 9],
        ["c46", "FILE", "$a_{=FILE"],
        ["correlation", "FILE"],
    ],
)
def test_plots(cli, golden, arguments):
    cli(
        "plot",
        *(str(a).replace("FILE", str(golden / "events.root")) for a in arguments),
        "--out",
        "a.svg",
    )
    assert ("gamma10" if arguments[0] in ("zones", "rmm") else "m_gamma_gamma") in Path(
        "a.svg"
    ).read_text()
