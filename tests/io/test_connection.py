from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pandas as pd
import pytest

import pfsa
from pfsa.io import connection
from pfsa.io.hash_index import find_hash_indices


def test_tables_share_one_instance_across_files_and_threads(saved, monkeypatch):
    paths = [saved(f"id,event\n{i},a{i}\n{i},b{i}\n", f"{i}.csv") for i in range(24)]
    pfsa.read(paths[0], group_by="id")
    monkeypatch.delattr(duckdb, "connect")
    with ThreadPoolExecutor(4) as executor:
        datasets = list(executor.map(lambda path: pfsa.read(path, group_by="id"), paths))
    for i, data in enumerate(datasets):
        assert [x.tolist() for x in data] == [[f"a{i}", f"b{i}"]]
        assert list(map(str, data.ids)) == [str(i)]


def test_query_count_is_independent_of_column_count(read, monkeypatch):
    queries = []
    run_query = connection.SqlTable.run_query

    def record_query(table, query):
        queries.append(query)
        return run_query(table, query)

    monkeypatch.setattr(connection.SqlTable, "run_query", record_query)
    header = ",".join(f"x{i}" for i in range(300))
    with pytest.raises(pfsa.InputError, match="Choose"):
        read(f"{header}\n" + ("a," * 299 + "b\n") * 3, "wide.csv")
    assert len(queries) < 5


@pytest.mark.parametrize("n_rows", [100, 2 * connection.MIN_SQL_FACTORIZATION_ROWS])
def test_strings_keep_row_order(n_rows):
    cells = np.random.default_rng(0).choice(["a", " a", "b", "", None], (n_rows, 3))
    cells[:, -1] = "c"
    data = pfsa.read(pd.DataFrame(cells, columns=[*"xyz"]), columns="x:z")
    expected = [[(cell or "").strip() or None for cell in row] for row in cells]
    assert [x.tolist() for x in data] == expected


def test_strings_with_equal_hashes_stay_distinct(read, monkeypatch):
    run_query = connection.SqlTable.run_query
    monkeypatch.setattr(connection, "MIN_SQL_FACTORIZATION_ROWS", 0)
    monkeypatch.setattr(
        connection.SqlTable,
        "run_query",
        lambda table, query: run_query(table, query.replace("hash(x)", "hash(len(x))")),
    )
    assert read("event\nopen\nshut\nopen\n", "log.csv") == [["open", "shut", "open"]]


@pytest.mark.parametrize("n_hashes", [1, 2, 1000])
def test_hash_indices_invert_indexing(n_hashes):
    rng = np.random.default_rng(0)
    hashes = rng.integers(0, 1 << 64, n_hashes, np.uint64)
    expected = rng.integers(0, n_hashes, 5000)
    indices = np.empty(len(expected), np.uint32)
    assert find_hash_indices(hashes, hashes[expected], indices)
    assert indices.tolist() == expected.tolist()


def test_small_event_log_takes_one_scan(read, monkeypatch):
    queries = []
    run_query = connection.SqlTable.run_query

    def record_query(table, query):
        queries.append(query)
        return run_query(table, query)

    monkeypatch.setattr(connection.SqlTable, "run_query", record_query)
    content = "case,event,time\n1,b,2024-01-02\n1,a,2024-01-01\n"
    assert read(content, "log.csv", group_by="case", order_by="time") == [["a", "b"]]
    assert len(queries) == 1
