"""What `hil run` says of firmware that fails its self-tests."""

import json
import re
import shutil

BUGS = {
    "fused/fused_attention.c": ("- expected) * scale", "- expected) * scale * 0.9f"),
    "kernels_blocked.c": (
        "for (size_t i = blocks; i < n; i++) sum = nn_madd(row[i], x[i], sum);",
        "",
    ),
}


def test_the_lockstep_check_speaks_first_and_the_selftests_in_words(hil, root, tmp_path):
    firmware = shutil.copytree(root / "firmware", tmp_path / "firmware")
    for name, (right, wrong) in BUGS.items():
        file = firmware / "core/nn" / name
        assert right in file.read_text()
        file.write_text(file.read_text().replace(right, wrong))
    chosen = "odd_shapes or (selftest and (kernels or gradcheck) and not known_answers)"
    done = hil("run", "--bench", "virtual", "--width", 16, "--json", "--", "-k", chosen)
    (board,) = json.loads(done.stdout)["boards"]
    lockstep, kernels, gradients = (case["message"] for case in board["cases"])
    assert lockstep.startswith("the gradient of wq is off")
    assert re.match(r"the fast kernel `dots` differs from the plain one", kernels)
    assert "may begin elsewhere: the lock-step check says where" in gradients
