"""Without PSRAM, a dataset that leaves the model no room is read in place from the flash."""

import hashlib

import numpy as np
import pytest

from hil.protocol.teaching import Lesson, Teacher

DATASET_AT = 8192


def examples(seed=0, count=1500):
    rows = np.zeros(count, [("x", "<f4", 10), ("y", "<i4")])
    rows["y"] = np.arange(count) % 5
    rows["x"] = np.random.default_rng(seed).normal(0, 0.5, (count, 10)) + 3 * np.eye(10)[rows["y"]]
    return rows


def announce(rig, rows):
    digest = hashlib.sha256(rows.tobytes()).hexdigest()
    return rig.ask("dataset", bytes=rows.nbytes, examples=len(rows), heldout=50, sha256=digest)


def upload(rig, rows):
    """Sends each chunk twice, as a host does that missed the reply."""
    assert announce(rig, rows).have == 0
    blob = rows.tobytes()
    for offset in sorted(2 * [*range(0, len(blob), 512)]):
        rig.ok("chunk", offset=offset, data=blob[offset : offset + 512])
    rig.ok("commit")


def begin(rig, **memory):
    rig.order("app classifier")
    rig.set(**memory)
    rig.boot()
    upload(rig, examples())
    rig.ok("configure", steps=40)
    rig.ok("store", mode="attached", checkpoint_every=10)
    return rig


@pytest.fixture
def small(rigs):
    return begin(rigs(1 << 20), psram_bytes=0, internal_bytes=50_000)


def test_a_run_ends_as_it_does_in_psram_despite_a_reset_and_damage(small, rigs):
    small.train(steps=15)
    small.flash[DATASET_AT + 5000] ^= 1
    small.boot()
    assert small.ask("load").code == "corrupt"
    assert announce(small, examples(seed=1)).code == "guarded"
    upload(small, examples())
    assert small.ok("load").step == 10
    small.train()
    large = begin(rigs())
    large.train()
    assert small.digest() == large.digest()


def test_it_is_found_again_after_a_reset_and_replaces_only_a_job_that_is_over(small):
    small.train()
    assert announce(small, examples(seed=1)).code == "guarded"
    small.ok("exported")
    small.boot()
    small.ok("release")
    assert (announce(small, examples()).have, small.status().job) == (1, "finished")
    upload(small, examples(seed=1))
    assert small.status().job == "none"
    small.ok("configure", steps=40)
    assert small.train().loss < 0.5


def test_a_lesson_reads_it_beside_the_taught_examples(small):
    small.train()
    small.at_step_end = lambda verb, keys: small.request(verb, **keys)
    small.await_done = small.run
    teacher, new = Teacher(small), examples(seed=2, count=20)
    new["x"], new["y"] = np.roll(new["x"], 5, axis=1), new["y"] + 5
    for row in new:
        teacher.add(row.tobytes())
    teacher.start_lesson(Lesson(steps=60))
    teacher.wait()
    both = np.concatenate([new, examples(count=20)])
    assert (teacher.predict_all(both["x"]).argmax(axis=1) == both["y"]).mean() > 0.9
