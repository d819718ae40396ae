"""A pytest plugin that counts what a run asks of its board, and writes that to tally.json."""

import collections
import json
from pathlib import Path

from hil.job import Job
from hil.procedures import soak
from hil.protocol.exchange import Exchange
from hil.protocol.link import Link

SECTOR, BLOCK = 4096, 65536
ask_each = Exchange.ask_each
ask, write, sort = Exchange.ask, Link.write, Link._sort
count, erases, model, slots = collections.Counter(), collections.Counter(), {}, []


def sequence_mac():
    t, d, v = model["context"], model["width"], model["vocab"]
    return 3 * t * d * (4 * d + 2 * model.get("ffn", 4 * d) + v + 2 * t)


def blocks(size):
    return -(-size // BLOCK) * BLOCK


def erase(at, size):
    count["block_erases"] += size // BLOCK
    count["sector_erases"] += size % BLOCK // SECTOR
    erases.update(range(at, at + size, SECTOR))


def store(mode):
    corpus, size = 4 * model["vocab"] + model["tokens"], model["checkpoint_bytes"]
    first = blocks(2 * SECTOR + corpus)
    slots[:] = [(first, size), (first + blocks(size), size)]
    erase(0, SECTOR)
    erase(0, first + SECTOR)
    erase(slots[1][0], BLOCK)
    count["written_bytes"] += corpus + min(size, BLOCK)
    if mode == "trial":  # it writes a page in each block of its slots
        count["written_bytes"] += 2 * 256 * blocks(size) // BLOCK
    if model["written"]:
        checkpoint()


def checkpoint():
    (at, size), _ = slots
    slots.reverse()
    erase(at, blocks(size))
    count["written_bytes"] += size


def counting_ask(self, verb, keys, *timeouts):
    count[verb] += 1
    if verb == "status":
        while count["unseen_checkpoints"]:
            count["unseen_checkpoints"] -= 1
            checkpoint()
    reply = ask(self, verb, keys, *timeouts)
    if verb in ("corpus", "configure"):
        model.pop("ffn", None)
        model.update(keys)
    if verb == "configure":
        model["checkpoint_bytes"] = SECTOR + reply.integer("params") * (8 >> keys.get("compact", 0))
    elif verb == "selftest":
        count["mac"] += Job().sequence_mac(31)  # their models are a fraction of one sequence
    elif verb == "train":
        sequences = keys.get("steps", model["steps"]) * model["batch"]
        count.update(mac=sequences * sequence_mac(), sequences=sequences)
    elif verb in ("eval", "sample"):
        passes = reply.integer("windows") if verb == "eval" else keys["length"]
        count.update(mac=passes * sequence_mac() // 3, sequences=passes / 3)
    elif verb == "store":
        store(keys["mode"])
    elif verb == "reboot" and model.get("unwatched"):
        # Nobody waited for these, however many there were: a real board is cut in the first.
        del count["unseen_checkpoints"]
        checkpoint()
    elif verb == "discard":
        erase(0, SECTOR)
    elif verb == "hash":
        count["hashed_bytes"] += model["checkpoint_bytes"] // 2
    if verb == "configure":
        model["written"] = False
    if verb in ("train", "status", "reboot"):
        model["unwatched"] = verb == "train"
    return reply


def counting_ask_each(self, verb, *more):
    if verb == "write":
        model["written"] = True
    return ask_each(self, verb, *more)


def carry(link, size_bytes):
    count["serial_s"] += 10 * size_bytes / link.baud.rate


def counting_write(self, data):
    carry(self, len(data))
    write(self, data)


def counting_sort(self, frame):
    if frame.word == "saved":
        count["unseen_checkpoints"] += 1
    # Steps, beats and polls come by the clock, and overlap the work that is counted already.
    if frame.word not in ("step", "beat") and frame.keys.get("state") != "training":
        carry(self, 24 + sum(len(f" {k}={v}") for k, v in frame.keys.items()))
    sort(self, frame)


def pytest_sessionfinish():
    Path("tally.json").write_text(json.dumps({**count, "worst_wear": max(erases.values())}))


Exchange.ask, Link.write, Link._sort = counting_ask, counting_write, counting_sort
Exchange.ask_each = counting_ask_each
# The soak test trains on until an automatic checkpoint only if one is seconds away. That is so on a
# virtual board, but a real one's are at least five minutes apart.
assert soak._checkpoint_is_near
soak._checkpoint_is_near = lambda _: False
