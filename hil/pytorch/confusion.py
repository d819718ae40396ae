"""A classifier's confusion matrix, from the board's own outputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def confusion_matrix(outputs: NDArray[Any], targets: NDArray[Any], loss: str) -> NDArray[np.int64]:
    """Counts the targets by their class (rows) and the predicted one (columns). Under
    binary_cross_entropy, each output is a choice between two classes."""
    if loss == "cross_entropy":
        classes, true, predicted = outputs.shape[1], targets, outputs.argmax(axis=1)
    else:
        classes, true, predicted = 2, targets > 0.5, outputs > 0
    cells = true.ravel().astype(np.int64) * classes + predicted.ravel()
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)
