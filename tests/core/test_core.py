import os
import subprocess
import sys
from itertools import count, islice

import numpy as np
import pytest

from qrmm.core.errors import import_extra
from qrmm.core.outputs import atomic_path
from qrmm.core.parallel import parallel_map, workers
from qrmm.core.provenance import Provenance, mismatch
from qrmm.core.rows import row_hashes


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a.txt", "old")]


@pytest.mark.parametrize("threads", [True, False])
def test_the_parallel_map_keeps_order_and_reads_ahead_only_a_little(threads):
    source = count()
    with workers(2):
        results = parallel_map(lambda n: (n * n, os.getpid()), source, threads=threads)
        squares, processes = zip(*islice(results, 20), strict=True)
    results.close()
    assert squares == tuple(n * n for n in range(20))
    assert (os.getpid() in processes) == threads
    assert next(source) < 30


def test_unknown_provenance_matches_and_a_covered_filter_does_not_count():
    filtered = {"generator_filter": {"min_leptons": 2}}
    plain = {"generator_filter": {}}
    cuts = {"min_leptons": 2}
    assert not Provenance(cuts=cuts, **filtered).differences(Provenance(cuts=cuts, **plain))
    assert not Provenance(level="parton").differences(Provenance())
    assert mismatch("a", Provenance(**filtered), "b", Provenance(**plain)) == (
        "a and b differ in generator filter (min_leptons 2 against none)."
    )


def test_row_hashes_tell_rows_apart_by_value_and_position():
    rows = np.array([[0.0, 1, 2], [-0.0, 1, 2], [1, 0, 2], [0, 2, 1], [0, -1, -2]])
    assert np.unique(row_hashes(rows), return_counts=True)[1].tolist().count(1) == 3
    np.testing.assert_array_equal(row_hashes(rows), row_hashes(np.asfortranarray(rows, "f4")))


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(ImportError, match=r'pip install "\.\[simulate\]"'):
        import_extra("not_installed", "simulate")


def test_the_package_and_its_help_import_nothing_heavy():
    code = (
        "import sys, qrmm.cli.main; sys.exit(', '.join({'numpy', 'torch'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
