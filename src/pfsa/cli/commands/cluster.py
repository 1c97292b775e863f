"""`pfsa cluster`: group sequences by the machine that generated them."""

from pathlib import Path
from typing import Annotated

import typer

from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError
from pfsa.cli.group_models import ModelOutputOptions
from pfsa.cli.options import AsCsv, AsJson, Files, Force, InputOptions, declare_option
from pfsa.cli.paths import IMAGE_SUFFIXES, check_output_path
from pfsa.cli.writers import print_json, print_text, write_columns
lazy from pfsa._utils.serialization import Json
lazy from pfsa.analysis.regimes.clustering import Clustering, cluster_sequences
lazy from pfsa.plotting.frequency_plots import draw_clusters


def cluster(
    files: Files,
    model_options: ModelOutputOptions,
    input_options: InputOptions,
    n_clusters: Annotated[
        int | None,
        declare_option("The number of clusters; by default, chosen.", "N", "--clusters"),
    ] = None,
    max_clusters: Annotated[int, typer.Option(metavar="N", help="Choose at most N.")] = 12,
    plot: Annotated[
        Path | None,
        declare_option("Plot symbol frequencies by position, as SVG, PNG or PDF.", "FILE"),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    force: Force = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Group similar sequences, and describe each cluster."""
    if as_json and as_csv:
        raise InputError("Give --json or --csv, not both.")
    if plot:
        check_output_path(plot, files, "diagram", force, IMAGE_SUFFIXES)
    model_options.check_paths("cluster", n_clusters or max_clusters, files, force)
    data = input_options.read_files(files)
    result = cluster_sequences(data, n_clusters, max_clusters=max_clusters, seed=seed)
    probabilities = result.probabilities.max(1).round(4)
    if as_json:
        print_json(_serialize_clustering(result))
    elif as_csv:
        write_columns([{"id": result.ids, "cluster": result.labels, "probability": probabilities}])
    else:
        print_text(str(result))
    if plot:
        draw_clusters(result).save(plot)
        log_info(f"Saved the plot as {plot}.")
    model_options.save_models("cluster", result.spans)


def _serialize_clustering(result: Clustering) -> Json:
    clusters = [
        {"size": size, "typical_ids": result.ids[result.find_typical_members(cluster)]}
        for cluster, size in enumerate(result.sizes)
    ]
    return {
        "clusters": clusters,
        "ids": result.ids,
        "labels": result.labels,
        "probabilities": result.probabilities,
    }
