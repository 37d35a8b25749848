"""The number that each use of a run's seed adds, which keeps it apart from the sampler's."""

DROPOUT_STREAM, HARD_NEGATIVE_STREAM, CAPACITY_STREAM = 1, 2, 3
EXCERPT_STREAM, PERTURBATION_STREAM = 4, 5
