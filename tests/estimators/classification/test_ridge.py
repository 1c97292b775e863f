import numpy as np

from pfsa.estimators.classification.ridge import validate_ridge


def test_validation_scores_match_fits_that_omit_each_example(rng):
    class_indices = np.arange(30) % 3
    targets = np.eye(3)[class_indices]
    features = rng.normal(size=(30, 50)) + targets @ rng.normal(size=(3, 50))
    gram = features @ features.T
    validation = validate_ridge(gram, class_indices, 3)
    kernel = gram / gram.diagonal().mean() + 100 / 30
    for i in range(30):
        mask = np.arange(30) != i
        matrix = kernel[mask][:, mask] + validation.penalty * np.eye(29)
        centered_targets = targets[mask] - targets[mask].mean(0)
        expected = kernel[i, mask] @ np.linalg.solve(matrix, centered_targets) + 1 / 3
        np.testing.assert_allclose(validation.scores[i], expected, atol=1e-8)
