"""The commands of docs/reference/protocol.md, on a model that is not stored."""

import hashlib
import math
import struct

import numpy as np
import pytest


def recent_steps(rig, first=1):
    reply = rig.ok("steps", first=first)
    return reply.first, list(struct.iter_unpack("<fI", reply.data))


def test_the_board_introduces_itself(rig):
    hello = rig.ok("hello")
    assert rig.events("boot") == [hello]
    assert (hello["build"], hello["mac"]) == ("ab01" + "0" * 60, "0200000000fe")
    assert hello.pick("protocol reset store_bytes kernels") == (1, "poweron", 1 << 19, "c")
    status = rig.status()
    assert status.pick("state error job guarded step") == ("idle", "none", "none", 0, 0)
    assert math.isnan(status.loss)


def test_reboot_replies_first(rig, power_off):
    rig.post("reboot")
    with pytest.raises(power_off, match="reboot"):
        rig.run()
    assert rig.frames[-1][:3] == ("<", rig.last_id, "ok")


def test_commands_say_what_they_lack(rig):
    lacks = {
        "unknown-command": ["help", "", "HELLO"],
        "no-corpus": ["configure", "commit", "chunk offset=0 data=AA==", "symbols first=0"],
        "no-model": ["train", "eval", "hash", "weights offset=0", "sample prompt=AA=="],
        "no-job": ["load", "job", "checkpoint", "exported"],
    }
    lacks["no-model"] += ["steps first=1", "history first=0", "store mode=trial"]
    for code, commands in lacks.items():
        assert [rig.ask(command).code for command in commands] == [code] * len(commands)
    rig.configure()
    assert rig.ask("probe", what="change").code == rig.ask("counters", first=0).code == "no-probe"


@pytest.mark.parametrize("tokens", [27, 28, 35, 36, 37, 99, 5000])
def test_a_corpus_of_any_length_is_hashed_rightly(rig, tokens):
    assert rig.upload(tokens).code is None


def test_a_wrong_upload_is_refused_and_dropped(rig):
    blob = rig.blob(100)
    assert rig.upload(100, blob=blob[:-1] + b"\x07").code == "bad-corpus"
    for sent in (blob[:-1], blob[:-1] + bytes([(blob[-1] + 1) % 7])):
        rig.ok("corpus", tokens=100, vocab=7, sha256=hashlib.sha256(blob).hexdigest())
        assert rig.ask("chunk", offset=1, data=b"x").key == "offset"
        assert rig.ask("chunk", offset=0, data=blob + b"x").key == "data"
        assert rig.ok("chunk", offset=0, data=sent).received == len(sent)
        assert rig.ask("commit").code == "bad-corpus"
        assert rig.ok("memory").psram_free == 8 << 20


def test_a_corpus_must_hold_a_window_in_its_last_tenth(rig):
    rig.upload(90)
    assert rig.ask("configure", width=4, context=9).code == "bad-corpus"
    rig.ok("configure", width=4, context=8)
    assert rig.ok("eval").windows == 1


def test_a_loaded_corpus_is_not_sent_again_and_gives_its_symbols(rig):
    blob = rig.blob(3000, 256)
    rig.upload(3000, 256)
    assert rig.ok("corpus", tokens=3000, vocab=256, sha256=hashlib.sha256(blob).hexdigest()).have
    pages = [rig.ok("symbols", first=first).data for first in (0, 128, 256, 2**32 - 1)]
    assert pages == [blob[:512], blob[512:1024], b"", b""]


def test_memory_is_what_the_plan_says_and_all_comes_back(rig):
    rig.upload()
    before = rig.ok("memory")
    plan = rig.ok("plan", width=8, context=8)
    for _ in range(2):
        model = rig.configure()
        assert model.params == plan.params
        assert model.state_bytes == plan.internal_bytes + plan.psram_bytes + before.static_bytes
        rig.train(steps=2, probe=1, count=1)
    assert rig.ok("memory").pick("state_bytes intact") == (model.state_bytes, 1)
    rig.ok("release")
    figures = "internal_free psram_free state_bytes"
    assert rig.ok("memory").pick(figures) == before.pick(figures)


@pytest.mark.parametrize("heap", ["internal", "psram"])
@pytest.mark.parametrize("limit", ["bytes", "largest"])
def test_a_model_that_does_not_fit_is_refused_with_true_figures(rig, heap, limit):
    taken = len(rig.blob()) if (heap, limit) == ("psram", "bytes") else 0
    rig.upload()
    rig.set(**{f"{heap}_{limit}": taken + 4000})
    error = rig.ask("configure", width=32)
    assert error.pick("code heap free") == ("no-memory", heap, 4000)
    rig.set(**{f"{heap}_{limit}": taken + error.needed - 1})
    assert rig.ask("configure", width=32).needed == error.needed
    rig.set(**{f"{heap}_{limit}": taken + error.needed})
    rig.ok("configure", width=32)


def test_a_refused_model_leaves_nothing_allocated(rig):
    rig.set(internal_largest=4000)
    rig.upload()
    assert rig.ask("configure", width=32).code == "no-memory"
    assert rig.ok("memory").state_bytes == 1000


@pytest.mark.parametrize("compact", [0, 1])
def test_a_board_short_of_internal_ram_trains_the_same_bits_from_psram(rig, compact):
    planned = rig.ok("plan", width=32, context=32, vocab=7).internal_bytes
    digests, psram_free = set(), []
    for largest in (2 * planned, planned - 1, planned // 2, planned // 4):
        rig.set(internal_largest=largest)
        rig.configure(width=32, context=32, steps=2, compact=compact)
        assert rig.train().pick("step error") == (2, "none")
        memory = rig.ok("memory")
        assert memory.intact
        digests.add(rig.digest())
        psram_free.append(memory.psram_free)
    assert len(digests) == 1
    assert psram_free == sorted(set(psram_free), reverse=True)


def test_without_psram_a_corpus_goes_to_internal_ram_and_the_model_is_refused(rig):
    rig.set(psram_bytes=0)
    rig.boot()
    assert rig.upload().code is None
    error = rig.ask("configure", width=8)
    assert error.pick("code heap free") == ("no-memory", "psram", 0)


def test_training_reports_its_steps(rig):
    rig.configure(steps=200)
    assert rig.ok("train", steps=150).until == 150
    status = rig.finish()
    assert rig.events("done") == [status]
    first, older = recent_steps(rig)
    steps = older + recent_steps(rig, first + 64)[1]
    assert (first, len(older), len(steps)) == (23, 64, 128)
    assert recent_steps(rig, 2**32 - 1)[1] == []
    last = rig.events("step")[-1]
    assert (np.float32(last.loss), last.us) == steps[last.step - first]
    assert status.loss == pytest.approx(np.mean([loss for loss, _ in steps[-40:]]), rel=0.1)
    assert status.left_s == math.ceil(50 * status.step_us / 1e6)
    sent_us = [frame.clock_us for frame in rig.frames if frame.word == "step"]
    assert min(np.diff(sent_us)) >= 49_000
    assert rig.ok("train", steps=999).until == 200
    assert rig.finish().step == rig.train().step == 200
    assert len(rig.events("done")) == 3


def test_the_host_changes_neither_the_weights_nor_the_step_times(rig):
    rig.set(layer_us=1000)
    rig.configure()
    rig.train()
    undisturbed = rig.digest(), recent_steps(rig)
    rig.configure()
    rig.ok("train")
    for command in ["hello", "memory", "steps first=1", "history first=0"] * 3:
        assert rig.ok(command)
        assert rig.status().state == "training"
    for command in ["eval", "sample prompt=AA==", "hash"]:
        rig.run(2)  # into a step
        assert rig.ok(command)
    for command in ["train", "configure", "release", "commit", "selftest name=workers"]:
        assert rig.ask(command).code == "busy"
    rig.finish()
    disturbed = rig.digest(), recent_steps(rig)
    assert disturbed == undisturbed, "a command did not wait for the end of the step"


@pytest.mark.parametrize("command", ["plan width=4", "symbols first=0"])
def test_a_command_with_a_deep_stack_waits_for_the_end_of_the_step(rig, command):
    """Within a step, its stack would lie on top of the step's, and only now and then."""
    rig.set(layer_us=5000)
    rig.configure()
    rig.ok("train")
    assert rig.status().step == 0
    rig.ok(command)
    assert rig.status().step == 1


def test_stop_ends_after_the_step_and_training_can_go_on(rig):
    rig.configure()
    rig.train()
    whole = rig.digest()
    rig.set(layer_us=5000)
    rig.configure()
    rig.ok("train")
    rig.ok("stop")
    assert rig.finish().pick("state step") == ("ready", 1)
    rig.ok("stop")
    assert rig.train().step == 40
    assert rig.digest() == whole


def test_a_new_client_is_served_after_the_work_that_a_dead_one_left(rig):
    rig.configure()
    rig.post("sample", prompt=b"\0", length=256)
    rig.run(2)
    rig.post("hash")
    assert rig.ask("eval").code == "busy"
    assert [frame.word for frame in rig.run() if frame.marker == "<"] == ["ok", "ok"]


@pytest.mark.parametrize("compact", [0, 1])
def test_weights_stand_still_while_they_are_read(rig, compact):
    params = rig.configure(width=5, ffn=7, steps=500, compact=compact).params
    rig.ok("train")
    data, steps = b"", set()
    while (reply := rig.ok("weights", offset=len(data))).data:
        data += reply.data
        steps.add(reply.step)
        rig.wait(2500)
    assert len(data) == params * (2 if compact else 4)
    assert rig.ok("hash").pick("sha256 step") == (hashlib.sha256(data).hexdigest(), *steps)
    assert rig.ask("weights", offset=2).key == rig.ask("weights", offset=2**20).key == "offset"
    rig.wait(3200)
    assert rig.status().step > max(steps)


def test_a_sample_can_be_drawn_in_pieces(rig):
    rig.configure()
    whole = rig.ok("sample", prompt=b"\1", length=20, seed=3).data
    rest = rig.ok("sample", prompt=b"\1" + whole[:5], length=15, seed=3, position=5).data
    assert rest == whole[5:]
    assert whole != rig.ok("sample", prompt=b"\1", length=20, seed=4).data
    assert len(rig.ok("sample", prompt=bytes(256), length=256).data) == 256
    assert rig.ask("sample", prompt=b"\7").key == rig.ask("sample", prompt=bytes(257)).key


def test_probes_and_counters_come_in_full(rig):
    rig.configure()
    rig.train(steps=1, probe=1, count=1)
    groups = [rig.ok("probe", what=w).data for w in ("gradient", "momentum", "change")]
    assert [len(group) for group in groups] == [256] * 3
    assert groups[0] != groups[2]
    assert len(rig.ok("probe", what="activation").data) == 64
    names, first = [], 0
    while True:
        page = rig.ok("counters", first=first)
        names += page.keys() - {"boot", "next"}
        if not (first := page.next):
            break
    assert len(set(names)) == len(names) > 0


def test_a_selftest_frees_the_model(rig):
    rig.configure()
    assert rig.ok("selftest", name="causality").passed == 1
    assert rig.status().state == "idle"


def test_a_loss_that_is_not_finite_stops_the_run(rig):
    rig.configure(lr="1e30")
    status = rig.train()
    assert status.pick("state error") == ("failed", "not-finite")
    assert status.step < 40
    assert rig.ask("train").code == rig.ask("eval").code == "not-finite"
    rig.configure()
    assert rig.status().pick("state error") == ("ready", "none")


def test_a_run_does_not_finish_on_weights_that_are_not_finite(rig):
    rig.configure(lr="3.4e38", steps=1, batch=1, context=2, width=32)
    assert rig.train().pick("state error") == ("failed", "not-finite")


@pytest.mark.parametrize("eval_every", [0, 1, 7, 250])
def test_the_history_stays_bounded_even_and_true(rig, eval_every):
    rig.configure(width=2, context=2, batch=1, steps=1500)
    rig.ok("store", mode="trial", eval_every=eval_every, eval_windows=1)
    losses = []
    while len(losses) < 1500:
        rig.train(steps=60)
        losses += [loss for loss, _ in recent_steps(rig, len(losses) + 1)[1]]
    points = list(struct.iter_unpack("<Iff", rig.history()))
    ends = [0] + [step for step, _, _ in points]
    assert 64 <= len(points) <= 256
    assert ends[-1] == 1500
    assert max(np.diff(ends)) <= 16
    for start, (end, mean, _) in zip(ends, points, strict=False):
        assert mean == pytest.approx(np.mean(losses[start:end]), rel=1e-5)
    evaluated = {step for step, _, heldout in points if not math.isnan(heldout)}
    due = {1500, *range(eval_every or 1500, 1500, eval_every or 1)}
    assert evaluated <= due
    assert len(evaluated) >= min(len(due), 64)
