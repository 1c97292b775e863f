"""Results on a Dask cluster equal those in memory."""

import os
import signal
import socket
import subprocess
import sys
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from command_line import run_pfsa
from distributed import Client, LocalCluster
from small_partitions import NON_SYNCHRONIZING_MACHINE, assert_same_data, use_small_partitions

import pfsa
from pfsa._inputs.dispatch import encode_for_learning, encode_for_scoring
from pfsa._utils import dask_executor

SYMBOLS = pfsa.process("H").sample(60_000, seed=1)
LEARNERS = {
    "learn": lambda data: pfsa.learn(data),
    "crissis": lambda data: pfsa.crissis(data, 2, 2),
    "cssr": lambda data: pfsa.cssr(data, 3),
    "dmarkov": lambda data: pfsa.dmarkov(data, 4),
}
LOOPBACK = {
    "host": "127.0.0.1",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "silence_logs": 50,
}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as cluster_client,
    ):
        yield cluster_client


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    use_small_partitions(monkeypatch, partition_size=1000, chunk_size=4096)


@pytest.fixture
def text_path(saved):
    return saved("".join(map(str, SYMBOLS)))


@pytest.mark.parametrize("name", LEARNERS)
def test_learners_match_in_memory_results_on_a_dask_array(client, name):
    blocks = da.from_array(SYMBOLS, chunks=((7, 0, 21_000, 500, 38_493),))
    assert LEARNERS[name](blocks).to_json() == LEARNERS[name](SYMBOLS).to_json()


TOKENS = np.array(["up", "down"], object)[SYMBOLS[:9000]]
FRAME = pd.DataFrame({"step": range(9000), "event": TOKENS})
COLLECTIONS = {
    "rows": (SYMBOLS.reshape(60, -1), partial(da.from_array, chunks=(25, 300)), {}),
    "traces": (SYMBOLS.reshape(-1, 20), partial(da.from_array, chunks=(999, 20)), {"traces": True}),
    "measurements": (np.sin(np.arange(9000.0)), partial(da.from_array, chunks=4000), {"bins": 3}),
    "series": (FRAME.event.mask(FRAME.step == 77), partial(dd.from_pandas, npartitions=3), {}),
    "strings": (FRAME.event, partial(dd.from_pandas, npartitions=2), {"traces": True}),
}


@pytest.mark.parametrize("name", COLLECTIONS)
def test_dask_collection_encodes_as_in_memory(client, name):
    data, to_dask, options = COLLECTIONS[name]
    assert_same_data(
        encode_for_learning(to_dask(data), **options), encode_for_learning(data, **options)
    )


def test_dask_data_frame_reads_as_in_memory(client):
    frame = dd.from_pandas(FRAME, npartitions=3)
    actual = pfsa.scan(frame[frame.step >= 3000], column="event")
    assert_same_data(
        encode_for_learning(actual), encode_for_learning(pfsa.read(FRAME[3000:], column="event"))
    )
    with pytest.raises(pfsa.InputError, match="sort and group it in Dask"):
        pfsa.scan(frame, column="event", order_by="step")


def test_dask_floats_require_bins(client):
    with pytest.raises(pfsa.InputError, match="give `bins`"):
        pfsa.learn(da.from_array(np.array([1, 2, 2.5]), chunks=2))


def test_non_synchronizing_machine_scores_exactly_on_a_cluster(client):
    symbols = NON_SYNCHRONIZING_MACHINE.sample(60_000)
    actual = NON_SYNCHRONIZING_MACHINE.log_loss(da.from_array(symbols, chunks=5000))
    assert actual == NON_SYNCHRONIZING_MACHINE.log_loss(symbols)


def test_commands_accept_a_scheduler(client, text_path, tmp_path):
    scheduler_flags = ("--scheduler", client.scheduler.address)
    model = tmp_path / "model.json"
    assert run_pfsa("learn", text_path, "-o", model, *scheduler_flags).status == 0
    assert pfsa.load(model).to_json() == pfsa.learn(pfsa.read(text_path)).to_json()
    expected = run_pfsa("score", model, text_path, "--json")
    assert run_pfsa("score", model, text_path, "--json", *scheduler_flags) == expected


def test_missing_file_is_reported_and_the_model_is_preserved(client, text_path, tmp_path):
    model = tmp_path / "model.json"
    model.write_text("the old model")
    missing = tmp_path / "part 2.txt"
    result = run_pfsa(
        "learn", text_path, missing, "--force", "-o", model, "--scheduler", client.scheduler.address
    )
    assert (result.status, result.err) == (2, f"Error: {missing}: No such file or directory.\n")
    assert model.read_text() == "the old model"


def test_workers_read_their_partitions_remotely(client, text_path, monkeypatch):
    model = pfsa.dmarkov(pfsa.read(text_path), 2)
    expected = model.log_loss(pfsa.read(text_path))
    data = pfsa.scan(text_path, scheduler=client)
    # The patch applies only to this process, not to the workers.
    monkeypatch.setattr("pfsa.io.chunked.line_splitters.read_byte_range", None)
    assert model.log_loss(encode_for_scoring(model.symbol_table, data)) == expected


def test_killed_worker_does_not_change_the_result(client, tmp_path):
    def kill_worker_once(block):
        """Kill the worker on the second read, which is the first counting pass."""
        read_count = len(list(tmp_path.glob("reading *")))
        (tmp_path / f"reading {read_count}").write_text(str(os.getpid()))
        if read_count == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    def get_worker_pids():
        return set(client.run(os.getpid).values())

    initial_pids = get_worker_pids()
    first, middle, last = np.split(SYMBOLS, 3)
    fatal_block = da.from_delayed(
        dask.delayed(kill_worker_once)(middle), middle.shape, middle.dtype
    )
    actual = pfsa.dmarkov(da.concatenate([first, fatal_block, last]), 4)
    assert actual.to_json() == pfsa.dmarkov(SYMBOLS, 4).to_json()
    assert int((tmp_path / "reading 1").read_text()) in initial_pids - get_worker_pids()


def test_unreachable_scheduler_is_reported(text_path, monkeypatch):
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    result = run_pfsa("learn", text_path, "--scheduler", address)
    assert (result.status, result.err) == (2, f"Error: No Dask scheduler answers at {address}.\n")


def test_scheduler_without_workers_times_out(text_path, monkeypatch):
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 1)
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        result = run_pfsa("learn", text_path, "--scheduler", empty.scheduler_address)
    assert (result.status, result.err) == (2, "Error: The Dask scheduler has no workers.\n")


def test_missing_dask_error_gives_the_install_command(text_path):
    script = (  # A new process, because a lazy import is resolved only once.
        "import sys, pfsa; sys.modules['distributed'] = None;"
        " pfsa.scan(sys.argv[1], scheduler=object())"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, text_path], capture_output=True, text=True
    )
    assert 'InputError: Dask is not installed: run pip install ".[dask]"' in result.stderr


def test_failed_write_preserves_the_existing_model(text_path, tmp_path):
    model = tmp_path / "model.json"
    model.write_text("the old model")
    script = (
        "import resource, sys; from pfsa.cli.app import main;"
        " resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
        " sys.exit(main(sys.argv[1:]))"
    )
    arguments = [
        "learn",
        text_path,
        "--method",
        "dmarkov",
        "--history",
        "2",
        "-o",
        model,
        "--force",
    ]
    assert run_pfsa(*arguments[:-3]).status == 0  # So that nothing is left to compile and to cache.
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert result.returncode == 2
    assert result.stderr.decode().endswith(f"Error: {model}: File too large.\n")
    assert model.read_text() == "the old model"
    assert sorted(x.name for x in tmp_path.iterdir()) == ["data.txt", "model.json"]


def test_learned_model_resynchronizes_as_in_memory(client, saved):
    parity = pfsa.process("parity")
    model = parity.refit(parity.sample(10_000))
    symbols = np.delete(parity.sample(60_000, seed=1), np.s_[4080::4096])
    expected = model.stream().update(symbols).mean()
    assert expected < parity.entropy_rate() + 0.02
    assert model.log_loss(da.from_array(symbols, chunks=7000)) == pytest.approx(expected, 1e-12)
    assert model.log_loss(saved("".join(map(str, symbols)))) == pytest.approx(expected, 1e-12)
