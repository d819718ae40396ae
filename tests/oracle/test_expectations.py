import numpy as np

from hil.oracle.comparison import compare, is_wrong
from hil.oracle.expectations import Expectations, Model
from hil.oracle.reference import Reference

X = np.array([[1.0, -1.0, 1.0]])


def relu_layer(weights, batch, settings):
    sums = weights["w"] @ batch[0]
    return np.maximum(sums, 0).sum(), {"w": np.outer(sums > 0, batch[0])}


def descend(weights, state, gradients, step, settings):
    return {"w": weights["w"] - 0.001 * gradients["w"]}, state


def misses(w, quantity, reported, *, perturb):
    expectations = Expectations(Reference(relu_layer, descend, "numpy", None))
    exact, *_, widest = expectations.of_step(Model({"w": np.array(w)}, {}), X, 0, {})
    expected = widest if perturb else exact
    return is_wrong(compare("", quantity, "w", reported, expected[quantity, "w"], 1e-3))


def test_a_relu_that_rounds_across_zero_is_explained_and_no_other_miss_is():
    w = [[1, 2, 1 + 1e-7], [1, 1, 1]]  # the first row's sum is at the kink
    flipped = np.r_[0 * X, X]
    assert misses(w, "gradient", flipped, perturb=False)
    assert not misses(w, "gradient", flipped, perturb=True)
    assert misses(w, "gradient", np.r_[X, 0 * X], perturb=True)
    assert misses([[1, 2, 1.001], [1, 1, 1]], "gradient", flipped, perturb=True)


def test_an_update_is_judged_by_its_own_size_and_not_the_weights():
    w = np.full((1, 3), 100.0)
    assert not misses(w, "change", (w - 0.001 * X).astype(np.float32), perturb=False)
    assert misses(w, "change", w, perturb=True)


def test_a_gradient_that_is_truly_zero_keeps_its_rounding_when_the_others_have_shrunk():
    def square(weights, batch, settings):
        return weights["w"] ** 2, {"w": 2 * weights["w"], "idle": 0}

    expectations = Expectations(Reference(square, None, "numpy", None))
    for w in (1.0, 1e-6):
        model = Model({"w": np.array([w]), "idle": np.ones(1)}, {})
        expected = next(expectations.of_step(model, None, 0, {}))["gradient", "idle"]
        assert not is_wrong(compare("", "gradient", "idle", 1e-7, expected, 1e-3))
        assert is_wrong(compare("", "gradient", "idle", 1e-4, expected, 1e-3))
