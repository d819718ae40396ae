"""hil/teach.h, under the learner of firmware/tests/rig/classifier.c."""

import collections
import contextlib
import hashlib
import os
import random
import struct
import zlib

import numpy as np
import pytest

from hil.bench.flash_job import read_job
from hil.protocol import samples
from hil.protocol.teaching import Lesson, Teacher

CAPACITY, FEATURES = 40, 10
CUTS = int(os.environ.get("HIL_TEACHING_CUTS", "60"))
ADDITIONS = int(os.environ.get("HIL_TEACHING_ADDITIONS", "400"))
TEN_YEARS_OF_EXAMPLES, RATED_ERASES = 365_250, 100_000
RECORD_AT = 2048
OLD, NEW = range(5), range(5, 10)


def clusters(classes, each, seed=0, inputs=FEATURES):
    """Each class lies along its own axis. All share an offset, so that they interfere."""
    y = np.tile(np.array(classes), each)
    x = np.random.default_rng(seed).normal(1, 0.5, (len(y), inputs))
    x[np.arange(len(y)), y] += 3
    return x, y


class Pupil:
    """A board whose model has finished training on the old classes."""

    def __init__(self, rig, app="classifier", *, dataset=True, **settings):
        self.rig = rig
        rig.at_step_end = lambda verb, keys: rig.request(verb, **keys)
        rig.await_done = rig.run
        rig.order(f"app {app}")
        rig.boot()
        self.teacher = Teacher(rig)
        self.inputs = self.teacher.signature.inputs
        blob = self.rows(OLD, 4 if app == "wide-classifier" else 40).tobytes()
        count = len(blob) // self.teacher.signature.example_bytes
        digest = hashlib.sha256(blob).hexdigest()
        rig.ok("dataset", bytes=len(blob), examples=count, heldout=count // 2, sha256=digest)
        for offset in range(0, len(blob), 512):
            rig.ok("chunk", offset=offset, data=blob[offset : offset + 512])
        rig.ok("commit")
        rig.ok("configure", steps=60, **settings)
        if not dataset:
            rig.train()
            weights = rig.ok("weights", offset=0).data
            rig.ok("configure", steps=60, step=60, no_dataset=1)
            rig.ok("write", offset=0, data=weights)
        rig.ok("store", mode="detached")
        rig.train()
        rig.ok("exported")
        self.deployed = rig.digest()

    def rows(self, classes, each, seed=0):
        return self.teacher.signature.rows(clusters(classes, each, seed, self.inputs))

    def add(self, rows, **keys):
        return [self.teacher.add(row.tobytes(), **keys) for row in rows]

    def lesson(self, **options):
        self.teacher.start_lesson(Lesson(**options))
        return self.teacher.wait()

    def accuracy(self, classes):
        rows = self.rows(classes, 20, seed=99)
        return self.teacher.signature.accuracy(rows, self.teacher.predict_all(rows["x"]))

    def contents(self):
        stored = self.teacher.stored()
        rows = self.teacher.read(stored)
        return {e.number: row.tobytes() for e, row in zip(stored, rows, strict=True)}

    def flash_job(self):
        return read_job(lambda at, n: self.rig.flash[at : at + n], 0, len(self.rig.flash))

    def area(self):
        """Returns the offset and the size of the slots, and of the pages."""
        words = struct.unpack_from("<6I", self.rig.flash, RECORD_AT + 8)
        return words[:2], words[3:5]


@pytest.fixture
def pupils(rigs):
    return lambda *args, **keys: Pupil(rigs(1 << 20), *args, **keys)


@pytest.fixture
def pupil(pupils):
    return pupils()


def mislabelled(rows):
    wrong = rows.copy()
    wrong["y"] = (rows["y"] + 1) % 5
    return wrong


def test_five_new_classes_leave_the_old_ones_and_outlive_a_power_cut(pupil):
    before = pupil.accuracy(OLD)
    assert (before > 95, pupil.accuracy(NEW)) == (True, 0)
    pupil.add(pupil.rows(NEW, 4, seed=1))
    assert pupil.teacher.progress().new_examples == 20
    lesson = pupil.lesson()
    assert (lesson.state, lesson.step, lesson.lessons, lesson.new_examples) == ("kept", 300, 1, 0)
    taught = pupil.rig.digest()
    pupil.rig.boot()
    assert pupil.rig.digest() == taught != pupil.deployed
    assert pupil.accuracy(OLD) >= before - 3
    assert pupil.accuracy(NEW) > 95
    assert pupil.teacher.class_counts() == dict.fromkeys(NEW, 4)


def test_with_no_dataset_only_the_stored_examples_protect_the_old_classes(pupils):
    alone, mixed = pupils(dataset=False), pupils(dataset=False)
    mixed.add(mixed.rows(OLD, 3))
    for pupil in alone, mixed:
        pupil.rig.boot()
        pupil.add(pupil.rows(NEW, 4, seed=1))
        assert pupil.lesson().state == "kept"
    assert alone.accuracy(OLD) < 90
    assert mixed.accuracy(OLD) > 95


def test_a_bad_lesson_is_rejected_and_its_examples_can_be_dropped(pupil):
    pupil.add(pupil.rows(NEW, 1))
    pupil.lesson()
    good = pupil.rig.digest()
    pupil.add(mislabelled(pupil.rows(OLD, 6)))
    lesson = pupil.lesson()
    assert (lesson.state, lesson.lessons, pupil.rig.digest()) == ("rejected", 1, good)
    assert lesson.job_score < lesson.deployed_score - 3
    assert "--forget new" in str(lesson.failure())
    assert pupil.lesson(max_drop=100).state == "kept"
    pupil.teacher.forget("lessons")
    pupil.add(pupil.rows([9], 2))
    pupil.teacher.forget("new")
    assert pupil.teacher.progress().examples == 35


def test_a_lesson_that_diverges_leaves_the_weights_from_before_it(pupil):
    pupil.add(pupil.rows(NEW, 1))
    lesson = pupil.lesson(lr=3e38)
    assert (lesson.state, lesson.error) == ("failed", "not-finite")
    assert pupil.rig.digest() == pupil.deployed
    assert pupil.lesson().state == "kept"


def test_the_best_weights_are_kept_and_a_lesson_can_stop_early(pupils):
    pupil = pupils(dataset=False)
    pupil.add(pupil.rows(NEW, 3, seed=1))
    heldout = np.concatenate([pupil.rows(OLD, 3, seed=2), pupil.rows(NEW, 2, seed=2)])
    pupil.add(heldout, heldout=True)  # the old classes fade as the lesson goes on
    lesson = pupil.lesson(steps=400, lr=0.15, patience=3)
    assert lesson.state == "kept"
    assert 0 < lesson.best_step < lesson.step < 400
    pupil.rig.boot()
    outputs = pupil.teacher.predict_all(heldout["x"])
    assert pupil.teacher.signature.accuracy(heldout, outputs) == pytest.approx(lesson.taught_score)


def test_the_user_can_go_back_to_the_deployed_model(pupil):
    for what, counts in [
        ("lessons", dict.fromkeys(NEW, 1)),
        (5, dict.fromkeys(NEW[1:], 2)),
        ("all", {}),
    ]:
        pupil.add(pupil.rows(NEW, 1))
        pupil.lesson(steps=20)
        pupil.rig.ok("checkpoint")  # which must not make the taught weights the job's own
        pupil.teacher.start_lesson(Lesson(steps=10**6))
        pupil.teacher.forget(what)
        for _ in range(2):
            assert (pupil.rig.digest(), pupil.teacher.class_counts()) == (pupil.deployed, counts)
            pupil.rig.boot()
    assert pupil.rig.ask("lesson").code == "no-examples"
    assert not pupil.rig.status().guarded


def test_a_prediction_never_sees_half_a_step(pupil):
    pupil.add(pupil.rows(NEW, 1))
    pupil.teacher.start_lesson(Lesson(steps=10**6))
    assert "busy" in {pupil.rig.ask("predict_at_once").code for _ in range(20)}
    x = pupil.rows([5], 1)["x"][0]
    for _ in range(3):
        weights = np.frombuffer(pupil.rig.ok("weights", offset=0).data[:400], "<f4")  # it pauses
        assert pupil.teacher.predict(x.tobytes()) == pytest.approx(
            weights.reshape(10, 10) @ x, abs=1e-4
        )
        step = pupil.teacher.progress().step
        pupil.rig.wait(3100)
        assert pupil.teacher.progress().step > step


def test_a_bad_example_is_refused_and_changes_nothing(pupil):
    good = pupil.rows([1], 1).tobytes()
    image = pupil.rig.flash[:]
    for verb, content, code in [
        ("teach", good[4:], "wrong-size"),
        ("teach", good + bytes(4), "wrong-size"),
        ("teach", good[:-4] + struct.pack("<i", 10), "bad-label"),
        ("teach", good[:-4] + struct.pack("<i", -1), "bad-label"),
        ("teach", struct.pack("<f", np.nan) + good[4:], "not-finite"),
        ("predict", good, "wrong-size"),
        ("predict", good[:-8] + struct.pack("<f", np.inf), "not-finite"),
    ]:
        assert pupil.rig.ask(verb, bytes=len(content), data=content).code == code
    assert pupil.rig.ask("forget", **{"class": 10}).code == "bad-label"
    assert pupil.rig.flash[:] == image


def test_only_a_finished_job_with_room_behind_it_can_be_taught(rigs):
    pupil = Pupil(rigs(1 << 18))
    example = pupil.rows([1], 1).tobytes()
    reply = pupil.rig.ask("teach", bytes=len(example), data=example)
    assert (reply.code, reply.needed > reply.free) == ("no-flash", True)
    pupil.rig.ok("configure")
    pupil.rig.ok("store", mode="detached")
    assert pupil.rig.ask("teach", bytes=len(example), data=example).code == "no-job"
    assert len(pupil.teacher.predict(example[:-4])) == 10


def test_a_full_store_stays_balanced_and_says_what_it_dropped(pupil):
    receipts = pupil.add(pupil.rows([0], 38)) + pupil.add(pupil.rows([1, 2, 3], 20))
    assert [(r.dropped_number, r.dropped_class) for r in receipts[39:42]] == [
        (0, 0),
        (1, 0),
        (2, 0),
    ]
    pupil.rig.boot()
    assert pupil.teacher.class_counts() == dict.fromkeys(range(4), 10)
    kept = {r.number for r in receipts} - {r.dropped_number for r in receipts}
    assert set(pupil.contents()) == kept


def test_a_taught_board_is_guarded_until_all_of_it_is_exported(pupil):
    def guarded():
        pupil.rig.boot()
        assert pupil.flash_job().guarded == pupil.rig.status().guarded
        return pupil.rig.ask("release").code == "guarded" or not pupil.rig.ok("load")

    assert not guarded()
    for change in [lambda: pupil.add(pupil.rows([7], 1)), lambda: pupil.lesson(steps=5)] * 3:
        earlier = pupil.teacher.progress().revision
        change()
        pupil.rig.ok("exported", revision=earlier)
        assert guarded()
        pupil.rig.ok("exported", revision=pupil.teacher.progress().revision)
        assert not guarded()


def test_the_next_job_inherits_nothing(pupil):
    pupil.add(pupil.rows(NEW, 2))
    pupil.lesson(steps=20)
    pupil.rig.ok("discard", confirm=1)
    successor = Pupil(pupil.rig)
    successor.add(successor.rows([0], 1))
    pupil.rig.boot()
    assert (successor.teacher.class_counts(), pupil.rig.digest()) == ({0: 1}, pupil.deployed)


def test_damaged_weights_give_way_to_the_lesson_before(pupil):
    pupil.add(pupil.rows(NEW, 2))
    pupil.lesson(steps=20)
    first = pupil.rig.digest()
    pupil.lesson(steps=20)
    (slots_at, slot_bytes), _ = pupil.area()
    pupil.rig.flash[slots_at + 2 * slot_bytes + 600] ^= 1
    pupil.rig.boot()
    assert (pupil.rig.digest(), pupil.rig.status().fallback) == (first, 1)


def test_an_area_that_cannot_be_read_is_guarded_and_left_alone(pupil):
    example = pupil.rows([1], 1)
    pupil.add(example)
    pupil.rig.ok("exported", revision=1)
    for copy in 0, 256:
        pupil.rig.flash[RECORD_AT + copy + 20] ^= 1
    pupil.rig.boot()
    assert pupil.rig.ask("teach", bytes=44, data=example.tobytes()).code == "corrupt"
    assert (pupil.rig.status().guarded, pupil.flash_job().guarded) == (1, True)


def test_no_sample_is_lost_in_a_lesson_unless_the_app_is_told(pupils):
    pupil = pupils("listening-classifier", spare=16_500)
    rig = pupil.rig
    rig.boot()
    rig.wait(1000)
    before, before_ms = rig.ok("heard"), rig.world_ms
    pupil.add(pupil.rows(NEW, 2))
    assert pupil.lesson().state == "kept"
    after = rig.ok("heard")
    assert rig.world_ms - before_ms > 600  # which is more than the microphone's own buffer holds
    assert after.frames - before.frames == pytest.approx(8 * (rig.world_ms - before_ms), abs=1000)
    assert (after.gaps, samples.read_sensor(rig).gaps) == (before.gaps, 0)
    rig.set(slow_erase_us=600_000)
    pupil.lesson()
    rig.wait(1000)
    assert rig.ok("heard").gaps > after.gaps
    assert samples.read_sensor(rig).gaps > 0


def test_a_recording_takes_the_place_of_the_sensor(pupils):
    pupil = pupils("listening-classifier")
    rig, counts = pupil.rig, np.random.default_rng(0).integers(-9000, 9000, 3001).astype("<i2")
    pupil.add(pupil.rows(NEW, 1))
    pupil.teacher.start_lesson(Lesson(steps=10**6))
    samples.play(rig, counts)
    pupil.teacher.forget("all")
    rig.wait(1000)
    played = rig.ok("heard")
    assert played.crc == zlib.crc32(counts[:3000].tobytes())  # The app reads 100 at a time.
    samples.resume_sensor(rig)
    rig.wait(1000)
    assert rig.ok("heard").gaps == played.gaps + 1


@pytest.mark.parametrize("app", ["classifier", "wide-classifier"])
def test_the_flash_lasts_ten_years_at_100_examples_a_day(pupils, app):
    """The worst case: all other classes stay put, so the one that changes has few pages."""
    pupil = pupils(app)
    pupil.add(pupil.rows(range(1, 10), 4))
    example = pupil.rows([0], 1)
    for _ in range(ADDITIONS):
        pupil.add(example)
    for _ in range(8):
        pupil.lesson(steps=1, max_drop=100)
    pupil.rig.order("erases")
    pupil.rig.run()
    (slots_at, _), (pages_at, _) = pupil.area()
    pages, slots = (
        pupil.rig.erases[pages_at // 4096 :],
        pupil.rig.erases[slots_at // 4096 : pages_at // 4096],
    )
    page_erases = max(pages) * TEN_YEARS_OF_EXAMPLES // ADDITIONS
    slot_erases = max(slots) * TEN_YEARS_OF_EXAMPLES // 8  # with a lesson after every example
    print(f"\n{app}: in ten years, {page_erases:,} erases of a page and {slot_erases:,} of a slot")
    assert 0 < page_erases < RATED_ERASES
    assert 0 < slot_erases < RATED_ERASES


class Ledger:
    """What the board has acknowledged, and what it was in the middle of."""

    def __init__(self, pupil):
        self.pupil, self.examples, self.weights = pupil, {}, pupil.deployed
        self.adding = self.forgetting = self.in_lesson = None

    def act(self, rng):
        pupil, choice = self.pupil, rng.random()
        if choice < 0.85 or not self.examples:
            self.adding = pupil.rows([rng.randrange(10)], 1, rng.getrandbits(32)).tobytes()
            receipt = pupil.teacher.add(self.adding)
            self.examples[receipt.number], self.adding = self.adding, None
            self.examples.pop(receipt.dropped_number, None)
        elif choice < 0.99:
            self.in_lesson = True
            pupil.lesson(steps=3, max_drop=100)
            self.weights, self.in_lesson = pupil.rig.digest(), None
        else:
            self.forgetting = rng.randrange(10)
            pupil.teacher.forget(self.forgetting)
            self.examples = {n: e for n, e in self.examples.items() if e[-4] != self.forgetting}
            self.weights, self.forgetting = pupil.deployed, None

    def check_after_boot(self):
        pupil, found = self.pupil, self.pupil.contents()
        gained = [example for number, example in found.items() if number not in self.examples]
        lost = [
            e for n, e in self.examples.items() if found.get(n) != e and e[-4] != self.forgetting
        ]
        assert gained in ([], [self.adding])
        # An example that arrived without its acknowledgement displaces one, as any other does.
        assert len(lost) == (len(self.examples) + len(gained) > CAPACITY)
        weights = pupil.rig.digest()
        assert not pupil.rig.status().fallback
        if weights != self.weights and not (
            self.forgetting is not None and weights == pupil.deployed
        ):
            assert self.in_lesson
            assert weights == self.newest_saved_weights()
        self.examples, self.weights = found, weights
        self.adding = self.forgetting = self.in_lesson = None

    def newest_saved_weights(self):
        """Reads the flash as docs/reference/checkpoints.md describes it."""
        (first, size), _ = self.pupil.area()
        flash, weights_bytes = self.pupil.rig.flash, self.pupil.rig.ok("weights", offset=0).total
        slots = [at for at in range(first, first + 4 * size, size) if flash[at : at + 4] == b"HILW"]
        newest = max(slots, key=lambda at: struct.unpack_from("<I", flash, at + 8))
        return hashlib.sha256(flash[newest + 512 : newest + 512 + weights_bytes]).hexdigest()


@pytest.mark.parametrize("app", ["classifier", "wide-classifier"])
def test_power_cuts_lose_no_acknowledged_example_and_leave_a_whole_model(pupils, power_off, app):
    pupil, rng = pupils(app, spare=700), random.Random(app)
    ledger, cuts = Ledger(pupil), collections.Counter()
    while cuts.total() < CUTS:
        # The first cuts fall early, so that they meet the creation of the area too.
        operations = rng.randint(1, min(40, 1 + cuts.total()))
        pupil.rig.set(cut_in=operations, tear_seed=rng.getrandbits(32))
        try:
            while True:
                ledger.act(rng)
        except power_off as cut:
            doing = "adding" if ledger.adding else "a lesson" if ledger.in_lesson else "forgetting"
            cuts[f"{cut} in {doing}"] += 1
        pupil.rig.set(cut_in=rng.choice([0, 1]))  # a boot may have a write to finish
        with contextlib.suppress(power_off):
            pupil.rig.boot()
        pupil.rig.set(cut_in=0)
        pupil.rig.boot()
        ledger.check_after_boot()
        if ledger.examples and rng.random() < 0.1:
            pupil.teacher.start_lesson(Lesson(steps=10**6))
            pupil.rig.wait(rng.randrange(50))
            cuts["work in a lesson"] += 1
            pupil.rig.boot()
            ledger.check_after_boot()
    print(f"\n{app}: {cuts.total()} cuts, {max(ledger.examples)} examples: {dict(cuts)}")
    assert max(ledger.examples) > 2 * CAPACITY


def test_a_cut_at_any_write_of_moving_a_page_loses_nothing(pupil, power_off):
    """It fills the store until an addition must copy examples, and cuts that addition."""
    rig = pupil.rig
    pupil.add(pupil.rows(range(1, 10), 3))
    example = pupil.rows([0], 1)
    _, (pages_at, page_bytes) = pupil.area()
    pages = struct.unpack_from("<I", rig.flash, RECORD_AT + 28)[0]
    for _ in range((pages - 1) * ((page_bytes - 20) // (16 + 44)) - 27):
        pupil.add(example)
    image, static = rig.flash[:], {n: e for n, e in pupil.contents().items() if n <= 27}
    for operation in range(1, 34):
        rig.flash[:] = image
        rig.boot()
        rig.set(cut_in=operation, tear_seed=operation)
        with contextlib.suppress(power_off):
            pupil.add(example)
        rig.set(cut_in=0)
        rig.boot()
        pupil.add(example)
        rig.boot()
        assert (static.items() <= pupil.contents().items(), len(pupil.contents())) == (
            True,
            CAPACITY,
        )
    last_page = pages_at + (pages - 1) * page_bytes
    assert struct.unpack_from("<4sII", rig.flash, last_page) == (b"HILX", pages, 1)
