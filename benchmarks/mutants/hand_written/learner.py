"""The reference for main.c, and points that are scattered around ten random shapes."""

import numpy as np

from hil.learner import Examples, Learner

EXAMPLE = np.dtype([("points", "<f4", 32), ("digit", "<u4")])  # as the C struct


class Handwriting(Learner):
    framework = "torch"

    def load(self, path, settings):
        random, examples = np.random.default_rng(0), np.zeros(400, EXAMPLE)
        examples["digit"] = np.arange(400) % 10
        shapes = random.normal(0, 1, (10, 32))
        examples["points"] = shapes[examples["digit"]] + random.normal(0, 0.7, (400, 32))
        return Examples(examples[:200], examples[200:])

    def reference(self, weights, batch, settings):
        from torch.nn import functional

        hidden = functional.linear(batch["points"], weights["w1"], weights["b1"]).relu()
        logits = functional.linear(hidden, weights["w2"], weights["b2"])
        return functional.cross_entropy(logits, batch["digit"], label_smoothing=settings.smoothing)

    def update(self, weights, state, gradients, step, settings):
        rate = settings.lr * (1 - step / settings.steps)
        for name in weights:
            state[name] = 0.9 * state[name] + gradients[name]
            weights[name] -= rate * state[name]
        return weights, state
