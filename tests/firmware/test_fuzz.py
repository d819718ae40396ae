"""Coverage-guided runs of firmware/tests/rig/fuzz_commands.c. HIL_FUZZ_RUNS lengthens them."""

import base64
import lzma
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

GOLDEN = Path(__file__).parents[1] / "golden/4f1fe29"
TEXT_SEEDS = [
    "#1 hello\n#1 hello\nmemory\nplan width=4 vocab=5 context=3 ffn=6 compact=1\nsymbols first=1",
    "#2 train steps=2 probe=1 count=1\nstatus\nstop\nprobe what=change\ncounters first=0",
    "train\nsteps first=1\nhistory first=0\neval windows=2\nhash\nweights offset=4\nrelease",
    "sample prompt=AAEC length=3 temperature=1.5e-1 seed=7 position=2",
    "configure width=3 ffn=2 context=4 batch=2 steps=9 lr=0.5 seed=3 plain=1 workers=1\ntrain",
    "configure width=2 context=2 compact=1 start=stressed step=4 lr=1e30\ntrain",
    "store mode=detached checkpoint_every=1 eval_every=2 eval_windows=1\ntrain\njob\nexported",
    "store mode=attached\ncheckpoint\nreboot\nload\ndiscard confirm=1",
    "setting index=6 word=1\ntensor index=0\nmetrics\nweights array=1 offset=8",
    "write array=1 offset=4 data=AAAAAA==\nstore mode=trial\ntrain\nreboot\nload salvage=1",
    "dataset bytes=14 examples=6 heldout=2 sha256=" + "0" * 64,
    "corpus tokens=2 vocab=2 sha256=" + "0" * 64 + "\nchunk offset=0 data=AAAAAAAAAAAAAA==\ncommit",
]


def encoded(layout, *values):
    return base64.b64encode(struct.pack(layout, *values)).decode()


def soil_readings(first_s, count):
    """Two readings a day, of a plot that dries for a week at a time."""
    rows = [(first_s + 43_200 * n, 900 - 40 * (n % 14)) for n in range(count)]
    return encoded("<" + "Ih" * count, *(value for row in rows for value in row))


# A stream app starts with a golden endless job in its flash, so these reach a job that has learned.
STREAM_SEEDS = [
    "%wait 4000\nlive\nphase\nmetrics\nstatus\njob\nhistory first=0\norders\nchangeable",
    "checkpoint\nsaved slot=65536 array=1 offset=0\norder what=restart\ncheckpoint kept=1\n%cut",
    "change checkpoint_s=60 utc_s=1800000000\nradio region=AS923 sf=9 change=1\n%wait 2\nreboot",
    "radio region=US915 sub_band=1 keys=1 dev_eui=" + "1" * 16 + " join_eui=" + "2" * 16,
    "discard confirm=1\nconfigure\nscores data=" + encoded("<If", 9, 0.5) + "\n"
    "deploy time_s=1800000000 utc_s=1800000000 age_s=5 checkpoint_s=60\n%wait 2\n%cut\nlive",
]
NOISE = encoded("<96h", *(n * n * 37 % 2000 for n in range(96)))
VIBRATION_SEEDS = [
    "order what=normal\n%wait 2\norder what=watch\nchange margin=2 hold_s=1 learn_s=5\n%wait 2",
    "preflight sensor=microphone channels=1 rate=8000 window=0.04",
    "discard confirm=1\nconfigure channels=1 rate=100 window=0.32 learn_s=1 hold_s=1 flat=off\n"
    f"replay\nfeed data={NOISE} unit=0.5 s=7 ms=9\nfeed data={NOISE} type=float32 flags=1\n"
    f"order what=normal\nfeed data={NOISE}\nphase",
]
SOIL_SEEDS = [
    "millivolts\nchange dry_at=50 every_min=360\n%wait 90000\nphase",
    "preflight dry_mv=2000 wet_mv=1000",
    "discard confirm=1\nconfigure dry_at=500 dry_at_sign=plus drying=falls\nreplay\n"
    f"feed data={soil_readings(1_728_000_000, 28)} unit=1.5\n"
    f"feed data={encoded('<If', 1_730_000_000, 1.5)} type=float32 flags=2\nphase",
]
GENERATE = "#2 prompt offset=0 data=dGhlIGE=\n#3 generate prompt_bytes=5 length=3\n#4 next"
LLAMA_SEEDS = [
    "#1 model\n#2 generate length=20 temperature=0.5 seed=2 endless=1 count=1\n#3 next most=20\n"
    "#4 tokens first=0\n#5 logits first=0\n#6 counters first=0",
    "#1 reload memory=flash workers=1 plain=1\n" + GENERATE,
    "/length 2\n/temperature 0\n/seed 3\nthe rain\n\n\n\n",
    # Each word of the header; words of both images' token tables that the prompt uses; weights.
    *(
        f"%image {offset} 2\n#1 reload\n{GENERATE}"
        for offset in (*range(4, 76, 4), 376, 700, 1352, 2044, 3000, 4000)
    ),
]
# The app, the golden file in its flash, the seeds, and the inputs to try beyond those.
TARGETS = {
    "text": ("text", None, TEXT_SEEDS, 6000),
    "vibration": ("vibration", "vibration-alarm", STREAM_SEEDS + VIBRATION_SEEDS, 600),
    "soil": ("soil", "soil", STREAM_SEEDS + SOIL_SEEDS, 300),
    "llama-int4": ("llama", "image-llama-int4", LLAMA_SEEDS, 300),
    "gpt-float32": ("llama", "image-gpt-float32", LLAMA_SEEDS, 300),
}
EDGES = ["0", "1", "255", "256", "257", "65536", "2147483648", "4294967295", "4294967296"]


def at_the_edges(seeds):
    """Each seed with each number in turn at each edge: mutating text seldom makes a long number."""
    for seed in seeds:
        for number in re.finditer(r"(?<==)[0-9][0-9.e-]{0,9}\b|(?<=\d )2(?=\n#1 reload)", seed):
            if seed.startswith("%image") and seed[number.start() - 1] == "=":
                continue
            for edge in EDGES:
                yield seed[: number.start()] + edge + seed[number.end() :]


def first_flash(golden):
    if golden is None:
        return b"\xff" * (3 << 16)
    image = lzma.decompress((GOLDEN / f"{golden}.bin.xz").read_bytes())
    return image if golden.startswith("image") else image.ljust(33 << 16, b"\xff")


def has_libfuzzer(compiler, folder):
    empty = "int LLVMFuzzerTestOneInput(void) { return 0; }"
    command = [compiler, "-fsanitize=fuzzer,address", "-xc", "-", "-o", folder / "empty"]
    return subprocess.run(command, input=empty, text=True, capture_output=True).returncode == 0


def own_flags(source):
    """The engine's branches would only distract the search."""
    if source.parent.name in ("nn", "fused", "text", "digest", "parts"):
        return []
    once = ["-Dtext_engine_boot=boot_engine_once"] if source.name == "learner.c" else []
    return ["-fsanitize=fuzzer-no-link", *once]


@pytest.fixture
def fuzzer(sanitized, tmp_path):
    names = ["clang", *(f"clang-{version}" for version in range(30, 13, -1))]
    for compiler in filter(None, map(shutil.which, names)):
        if has_libfuzzer(compiler, tmp_path):
            return sanitized("fuzz_commands", compiler, ["-fsanitize=fuzzer"], own_flags)
    missing = "no clang with libFuzzer: install clang and its runtime (libclang-rt-dev)"
    return pytest.fail(missing) if os.environ.get("CI") else pytest.skip(missing)


@pytest.mark.parametrize("target", TARGETS)
def test_no_input_crashes_hangs_or_deafens_the_firmware(fuzzer, tmp_path, target):
    app, golden, seeds, more = TARGETS[target]
    inputs, corpus = [*seeds, *at_the_edges(seeds)], tmp_path / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(inputs):
        (corpus / str(number)).write_text(seed)
    words = sorted(set(re.findall(r"%?\b[a-z_]+[0-9]*\b=?", " ".join(seeds))))
    (tmp_path / "words").write_text("".join(f'"{word}"\n' for word in words))
    (tmp_path / "flash").write_bytes(first_flash(golden))
    runs = len(inputs) + int(os.environ.get("HIL_FUZZ_RUNS", more))
    options = [f"-runs={runs}", "-seed=1", "-max_len=1500", "-timeout=60", "-dict=words"]

    def fuzz(*arguments, **more_variables):
        variables = os.environ | {"FUZZ_APP": app, "FUZZ_FLASH": "flash", **more_variables}
        text = {"capture_output": True, "text": True, "errors": "replace"}
        done = subprocess.run([fuzzer, *arguments], env=variables, cwd=tmp_path, **text)
        assert done.returncode == 0, done.stderr[-6000:]
        return done

    if golden:
        # If the seeds were refused, the search would never get past the commands' first checks.
        frames = fuzz(*(corpus / str(n) for n in range(len(seeds))), FUZZ_ECHO="1").stdout
        assert not re.findall(r"code=(?:no-memory|no-flash|unknown-command|guarded).*", frames)
        assert re.search(" phase=(?:alarm|forecasting)| state=length", frames)
    done = fuzz(corpus, *options)
    first, *_, last = map(int, re.findall(r"cov: (\d+)", done.stderr))
    assert last > first, "the search found nothing that its seeds had not"
    print(f"{runs} inputs; edges covered: {first} by the seeds, {last} in the end")
