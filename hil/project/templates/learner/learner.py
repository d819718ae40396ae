"""What the harness needs to know of the model in main/main.c."""

import numpy as np

from hil.learner import Examples, Learner


class Circle(Learner):
    def load(self, path, settings):
        """Each row becomes one `example` struct. The last fifth is never trained on."""
        table = super().load(path, settings)  # any table of numbers; read other files yourself
        rows = np.concatenate([table.train, table.heldout])
        split = len(rows) - len(rows) // 5
        return Examples(train=rows[:split], heldout=rows[split:])

    def reference(self, weights, batch, settings):
        """Returns a step's loss and gradients, which the board's must match."""
        x, label = batch[:, :-1], batch[:, -1]
        hidden = np.tanh(x @ np.atleast_2d(weights["w1"]).T + weights["b1"])
        logit = hidden @ weights["w2"] + weights["b2"]
        loss = np.mean(np.logaddexp(0, logit) - logit * label)
        d_logit = (1 / (1 + np.exp(-logit)) - label) / len(x)
        d_sum = np.outer(d_logit, weights["w2"]) * (1 - hidden**2)
        return loss, {
            "w1": d_sum.T @ x,
            "b1": d_sum.sum(axis=0),
            "w2": d_logit @ hidden,
            "b2": d_logit.sum(),
        }

    def reference_outputs(self, weights, inputs, settings):
        """Returns what predict() should give for each row of `inputs`."""
        hidden = np.tanh(inputs @ np.atleast_2d(weights["w1"]).T + weights["b1"])
        return hidden @ weights["w2"] + weights["b2"]

    def update(self, weights, state, gradients, step, settings):
        """Applies the optimizer to the board's own gradients."""
        return {name: weights[name] - settings.lr * gradients[name] for name in weights}, state
