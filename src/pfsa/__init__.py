"""Find the smallest state machine behind a sequence, then explain, predict and score with it."""

# The imports are lazy, so that `import pfsa` loads no heavy library.
lazy from pfsa._inputs.ngram_counts import count_words
lazy from pfsa._inputs.summarization import summarise
lazy from pfsa._loading import load
lazy from pfsa._utils.validation import InputError
lazy from pfsa._utils.version import __version__ as __version__
lazy from pfsa.analysis.group_comparison.api import contrast
lazy from pfsa.analysis.regimes.clustering import cluster_sequences
lazy from pfsa.analysis.regimes.segmentation import find_segments
lazy from pfsa.analysis.score_tables import per_position, per_sequence
lazy from pfsa.analysis.stability import estimate_stability
lazy from pfsa.analysis.transfer_entropy.api import influence, learn_conditional
lazy from pfsa.analysis.transfer_entropy.conditional_model import ConditionalMachine
lazy from pfsa.estimators.anomaly.detector import AnomalyDetector
lazy from pfsa.estimators.classification.classifier import Classifier
lazy from pfsa.estimators.quantizer import Quantizer
lazy from pfsa.io.chunked.scanning import scan
lazy from pfsa.io.dataset import Dataset
lazy from pfsa.io.ngram_summary import Summary
lazy from pfsa.io.reader import read
lazy from pfsa.learners.auto import learn
lazy from pfsa.learners.comparison import compare
lazy from pfsa.learners.crissis.learner import crissis
lazy from pfsa.learners.cssr.learner import cssr
lazy from pfsa.learners.dmarkov import dmarkov
lazy from pfsa.learners.ensemble import learn_ensemble
lazy from pfsa.learners.hmm.learner import learn_hmm
lazy from pfsa.learners.size_curve import learn_size_curve
lazy from pfsa.models.dot_writer import to_dot
lazy from pfsa.models.ensemble import Ensemble
lazy from pfsa.models.examples import process, random_machine
lazy from pfsa.models.hmm import HMM
lazy from pfsa.models.mealy import Mealy
lazy from pfsa.models.measure_functions import data_needed, distance
lazy from pfsa.models.mixture import Mixture, all_mechanisms
lazy from pfsa.models.pfsa import PFSA
lazy from pfsa.plotting.contrast_diagram import draw_contrast
lazy from pfsa.plotting.diagram import draw
lazy from pfsa.plotting.frequency_plots import draw_clusters
lazy from pfsa.prediction.bayes_error.bounds import error_bounds, known_state_error, optimal_error
lazy from pfsa.prediction.bayes_predictor import OptimalPredictor
lazy from pfsa.prediction.complexity import complexity
lazy from pfsa.prediction.error_rate import average_error, select_predictor, worst_case_error
lazy from pfsa.prediction.predictor import Predictor
lazy from pfsa.prediction.search.api import best_predictor, error_curve
lazy from pfsa.report.html_report import make_report

__all__ = [
    "HMM",
    "PFSA",
    "AnomalyDetector",
    "Classifier",
    "ConditionalMachine",
    "Dataset",
    "Ensemble",
    "InputError",
    "Mealy",
    "Mixture",
    "OptimalPredictor",
    "Predictor",
    "Quantizer",
    "Summary",
    "all_mechanisms",
    "average_error",
    "best_predictor",
    "cluster_sequences",
    "compare",
    "complexity",
    "contrast",
    "count_words",
    "crissis",
    "cssr",
    "data_needed",
    "distance",
    "dmarkov",
    "draw",
    "draw_clusters",
    "draw_contrast",
    "error_bounds",
    "error_curve",
    "estimate_stability",
    "find_segments",
    "influence",
    "known_state_error",
    "learn",
    "learn_conditional",
    "learn_ensemble",
    "learn_hmm",
    "learn_size_curve",
    "load",
    "make_report",
    "optimal_error",
    "per_position",
    "per_sequence",
    "process",
    "random_machine",
    "read",
    "scan",
    "select_predictor",
    "summarise",
    "to_dot",
    "worst_case_error",
]
