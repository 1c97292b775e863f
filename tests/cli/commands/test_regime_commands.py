"""Test `pfsa segment`, `pfsa cluster` and the report's section on regimes."""

import json

import numpy as np
import pytest
from command_line import run_pfsa

import pfsa


def sample_letters(letters, length, seed=0):
    return "".join(np.random.default_rng(seed).choice(list(letters), length))


@pytest.fixture
def genome(tmp_path):
    first = "N" * 700 + sample_letters("AT", 2000) + sample_letters("GC", 1500)
    path = tmp_path / "genome.fa"
    path.write_text(f">chr1 a title\n{first}\n>empty\n>chr2\nNN{sample_letters('at', 900, 1)}\n")
    return path


@pytest.fixture
def routes(tmp_path):
    rows = [" ".join(sample_letters("ab" if i < 20 else "cd", 30, i)) for i in range(30)]
    path = tmp_path / "routes.txt"
    path.write_text("\n".join(rows))
    return path


@pytest.mark.parametrize("options", [[], ["--collapse-repeats"]])
def test_bed_has_record_names_and_file_coordinates(genome, options):
    assert run_pfsa("segment", genome, "--bed", *options).out.splitlines() == [
        "chr1\t0\t2700\tregime_0",
        "chr1\t2700\t4200\tregime_1",
        "chr2\t0\t902\tregime_0",
    ]


def test_segment_writes_csv_with_times(tmp_path):
    symbols = sample_letters("ab", 300) + sample_letters("cd", 300)
    path = tmp_path / "events.csv"
    path.write_text("time,event\n" + "".join(f"{1000 + i},{x}\n" for i, x in enumerate(symbols)))
    result = run_pfsa("segment", path, "--column", "event", "--order-by", "time")
    assert result.out.splitlines() == [
        "id,start,stop,regime,first_time,last_time",
        "1,0,300,0,1000,1299",
        "1,300,600,1,1300,1599",
    ]


def test_cluster_prints_saves_and_plots(routes, tmp_path):
    plot = tmp_path / "plot.svg"
    result = run_pfsa("cluster", routes, "--plot", plot, "--models", tmp_path / "models")
    assert "Cluster 1: 10 sequences (33%)" in result.out
    assert "Cluster 1: 10 sequences" in plot.read_text()
    assert pfsa.load(tmp_path / "models/cluster_1.json").log_loss("cddc" * 9) < 1.1
    assert json.loads(run_pfsa("cluster", routes, "--json").out)["labels"] == [0] * 20 + [1] * 10
    rows = run_pfsa("cluster", routes, "--csv", "--clusters", 2).out.splitlines()
    assert rows[::30] == ["id,cluster,probability", "30,1,1.0"]


def test_saved_machines_do_not_replace_other_files(routes, tmp_path):
    (tmp_path / "cluster_1.json").write_text("notes")
    result = run_pfsa("cluster", routes, "--models", tmp_path)
    assert (result.status, result.out) == (2, "")
    assert (tmp_path / "cluster_1.json").read_text() == "notes"


def test_report_lists_the_changes_of_regime(genome):
    with pytest.warns(UserWarning, match="ambiguity"):
        data = pfsa.read(genome)
    report = pfsa.make_report(data, pfsa.dmarkov(data, 0))
    assert "The data has 2 regimes, with 2 changes between them." in report.findings
    assert "Sequence chr1, position 2,700: regime 0 to regime 1" in report.html


def test_machines_of_an_earlier_run_are_named_and_kept(routes, tmp_path):
    directory = tmp_path / "models"
    assert "not from this run" not in run_pfsa("cluster", routes, "--models", directory).err
    result = run_pfsa("cluster", routes, "--models", directory, "--clusters", 1)
    assert "not from this run: cluster_1.json." in result.err
    assert (directory / "cluster_1.json").exists()

    (directory / "states_99.json").touch()
    result = run_pfsa("learn", routes, "--sizes", directory)
    assert "not from this run: states_99.json." in result.err
