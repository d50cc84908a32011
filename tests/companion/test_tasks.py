import numpy as np
import pytest
import torch

from companion.tasks import TASKS, split_task


@pytest.mark.parametrize("name", TASKS)
def test_tasks_are_standardised_on_training_rows_that_the_test_does_not_share(name):
    split = split_task(name, 0)
    for values in split.train:
        assert values.mean(0).abs().max() < 1e-4 and (values.std(0) - 1).abs().max() < 1e-4
    table = torch.cat([torch.cat(part, 1) for part in split])
    assert len(table.unique(dim=0)) == len(table) >= 100


def test_friedman_matches_scikit_learn():
    from sklearn.datasets import make_friedman1

    (x, y), theirs = (
        TASKS["Friedman 1"](np.random.RandomState(0), 50),
        make_friedman1(50, random_state=0),
    )
    assert x == pytest.approx(theirs[0]) and y == pytest.approx(theirs[1])
