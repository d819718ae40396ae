"""Today's firmware opens what release 4f1fe29 left in flash, and computes what it computed.

tests/golden/README.md says how each file was written. Never write one again: users' boards hold
the same bytes.
"""

import base64
import hashlib
import json
import lzma
import struct
from pathlib import Path

import pytest
import safetensors.numpy

from hil.virtual.world import SENSOR_FAULTS

GOLDEN = Path(__file__).parents[1] / "golden/4f1fe29"
EXPECTED = json.loads((GOLDEN / "firmware.json").read_text())
STORE_BYTES = 0x2F0000  # the data partition of a board with 4 MB of flash


def unpack(name):
    return lzma.decompress((GOLDEN / f"{name}.xz").read_bytes())


def boot_from(rigs, name, app=None, region=None):
    """With a `region`, the board's modem has been set up and holds keys, as after a deployment."""
    rig, image = rigs(STORE_BYTES), unpack(f"{name}.bin")
    if app:
        rig.order(f"app {app}")
    if region:
        rig.boot()
        rig.ok("configure")
        keys = {"keys": 1, "dev_eui": "01" * 8, "join_eui": "00" * 8, "app_key": "5e" * 16}
        rig.ok("radio", region=region, sf=9, **keys)
    rig.flash[: len(image)] = image
    rig.modem.in_range = False
    rig.boot()
    return rig


def assert_replies(rig, expected):
    """Each command's reply must hold the recorded keys. It may have gained others."""
    for verb, keys in expected.items():
        reply = rig.ok(verb)
        assert {key: reply.get(key) for key in keys} == keys, verb


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("name", EXPECTED["final_weights"])
def test_each_recipe_trains_to_its_pinned_weights(rig, name, workers):
    pinned = EXPECTED["final_weights"][name]
    rig.configure(**pinned["settings"], workers=workers)
    assert rig.train().step == pinned["settings"]["steps"]
    assert rig.digest() == pinned["sha256"]


@pytest.mark.parametrize("name", EXPECTED["text_jobs"])
def test_a_text_job_resumes_and_ends_with_the_same_weights(rigs, name):
    expected = EXPECTED["text_jobs"][name]
    rig = boot_from(rigs, name)
    rig.ok("stop")
    rig.finish()
    assert_replies(rig, expected["opened"])
    assert rig.history().hex() == expected["history"]
    rig.train()
    assert_replies(rig, expected["finished"])


@pytest.mark.parametrize("name", EXPECTED["endless_jobs"])
def test_an_endless_job_opens_whole_and_goes_on(rigs, name):
    expected = EXPECTED["endless_jobs"][name]
    rig = boot_from(rigs, name, expected["app"])
    rig.live(0)
    assert_replies(rig, expected["opened"])
    assert hashlib.sha256(rig.history()).hexdigest() == expected["history_sha256"]
    rig.live(expected["then_s"])
    assert rig.ok("live").phase == expected["later"]["phase"]
    # The tolerance allows the first samples after a boot to be read a moment sooner or later.
    metrics = {name: rig.metrics()[name] for name in expected["later"]["metrics"]}
    assert metrics == pytest.approx(expected["later"]["metrics"], rel=expected["tolerance"])


@pytest.mark.parametrize("name", ["vibration-learning", "vibration-alarm"])
def test_a_deployed_vibration_board_judges_by_what_it_had_learned(rigs, name):
    """The machine runs at each of its three speeds in turn. No bearing fails before 1,800 s."""
    rig = boot_from(rigs, name, "vibration")
    rig.live(1000)
    healthy, learned = rig.ok("live"), rig.metrics()
    assert (healthy.phase, learned["states"], learned["learned_s"]) == ("watching", 3, 400)
    assert healthy.alarms == 2 * (name == "vibration-alarm")  # that alarm, and its end
    rig.set(world_fault=SENSOR_FAULTS.index("bearing") + 1)
    rig.live(1000)
    assert rig.ok("live").phase == "alarm"


def test_an_alarm_that_waits_in_the_journal_is_sent_when_the_network_is_back(rigs):
    rig = boot_from(rigs, "vibration-alarm", "vibration", region="EU868")
    live = EXPECTED["endless_jobs"]["vibration-alarm"]["opened"]["live"]
    waiting = base64.b64decode(live["data"])
    rig.modem.in_range = True
    for _ in range(60):
        rig.live(10)
        if heard := [sent.payload for sent in rig.air if sent.heard and sent.payload]:
            break
    # The last byte holds the alarm's age, which has changed.
    assert heard[0][:-1] == waiting[1 : waiting[0]]


@pytest.mark.parametrize(("name", "job"), [("soil", "soil"), ("vibration", "vibration-alarm")])
def test_an_endless_jobs_export_still_fits_its_learner(rigs, name, job):
    exported = safetensors.numpy.load(unpack(f"{name}.safetensors"))
    rig = boot_from(rigs, job, name)
    rig.live(0)
    index, listed = 0, {}
    while "name" in (tensor := rig.ok("tensor", index=index)):
        index += 1
        if tensor.array == 0:
            listed[tensor["name"]] = (tensor.rows * tensor.columns, tensor["dtype"])
    assert listed == {key: (value.size, value.dtype.name) for key, value in exported.items()}


def generate(rig):
    rig.ok("prompt", offset=0, data=b"the rain")
    rig.ok("generate", prompt_bytes=8, length=24, temperature=0.9, seed=3, endless=1)
    tokens, state = b"", "more"
    while state == "more":
        reply = rig.ok("next")
        tokens, state = tokens + base64.b64decode(reply["tokens"]), reply["state"]
    return list(struct.unpack(f"<{len(tokens) // 2}H", tokens))


@pytest.mark.parametrize("name", EXPECTED["generation_images"])
def test_a_generation_image_gives_the_same_tokens(rigs, name):
    expected = EXPECTED["generation_images"][name]
    rig = boot_from(rigs, name, "llama")
    assert_replies(rig, expected["opened"])
    assert generate(rig) == expected["tokens"]
