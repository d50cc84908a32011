import numpy as np
import pytest
import torch

from companion.tasks import CLASSES, TASKS, split_task


@pytest.mark.parametrize("name", [name for name in TASKS if name not in CLASSES])
def test_tasks_are_standardised_on_training_rows_that_the_test_does_not_share(name):
    split = split_task(name, 0)
    for values in split.train:
        assert values.mean(0).abs().max() < 1e-4 and (values.std(0) - 1).abs().max() < 1e-4
    table = torch.cat([torch.cat(part, 1) for part in split])
    assert len(table.unique(dim=0)) == len(table) >= 100


@pytest.mark.parametrize(("name", "classes"), [("breast cancer", 2), ("wine", 3)])
def test_labels_stay_labels_and_constant_columns_stay_finite(name, classes):
    x, y = split_task(name, 0).train
    assert y.unique().tolist() == list(range(classes)) and y.dtype == torch.int64
    assert x.mean(0).abs().max() < 1e-4


def test_fewer_training_rows_leave_the_same_test_rows():
    few, all_rows = (split_task("Franke", 0, "raw", rows) for rows in (60, None))
    assert [len(part.x) for part in few] == [60, 20, 200]
    assert few.test.x.equal(all_rows.test.x)


def test_friedman_matches_scikit_learn():
    from sklearn.datasets import make_friedman1

    (x, y), theirs = (
        TASKS["Friedman 1"](np.random.RandomState(0), 50),
        make_friedman1(50, random_state=0),
    )
    assert x == pytest.approx(theirs[0]) and y == pytest.approx(theirs[1])
