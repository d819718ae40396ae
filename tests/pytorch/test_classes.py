"""What `hil run` makes of a classifier whose accuracy looks fine."""

import json

from hil.history.regression import bad_signs, compare
from hil.results.model import Measurement

LOSES_A_CLASS_AND_IS_OVERCONFIDENT = """\
y = np.arange(60) % 2
x, mislabelled = 30 * np.eye(3)[y], np.where(np.arange(60) < 12, 1 - y, y)
class Mine(Learner):
    def model(self, settings):
        layer = nn.Linear(3, 3, bias=False)
        nn.init.constant_(layer.weight, 0.01)
        return layer
    def load(self, path, settings):
        return Examples((x, y), (x, mislabelled))
"""
SETTINGS = "[settings]\nsteps = 30\nlr = 0.1\n[measurements.accuracy]\nmin = 70\n"


def test_a_lost_class_is_a_regression_and_overconfidence_is_none(hil, project_in, tmp_path):
    project_in(tmp_path, LOSES_A_CLASS_AND_IS_OVERCONFIDENT, SETTINGS)
    checks = "heldout_loss or classes or lesson_is_learned"
    done = hil("run", "--bench", "virtual", "--json", "--", "-k", checks)
    assert done.returncode == 0, done.stderr
    (board,) = json.loads(done.stdout)["boards"]
    warnings = " ".join(board["warnings"])
    assert "It may be overconfident" in warnings
    assert "no held-out example of class 2." in warnings

    (found,) = (Measurement(**m) for m in board["measurements"] if "classes" in m["name"])
    assert found.value == 2
    rules = {"rule": "exact", "signs": bad_signs(found), "unit": "", "allowance": found.allowance}
    assert [compare(2, [before], **rules).regressed for before in (1, 2, 3)] == [False, False, True]
