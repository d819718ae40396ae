"""Doubles on the xtensa board, against NumPy's."""

import re
from itertools import product

import numpy as np
import pytest

from hil.build import doubles
from hil.errors import BenchError

pytestmark = pytest.mark.xtensa

SOURCE = r"""#include <math.h>
#include <stdio.h>
#include "hil/hil.h"
typedef union { uint64_t bits; double real; } number;
static volatile number pairs[][2] = {%(pairs)s};

/* Each depth leaves the register windows in another state when a routine is called. */
__attribute__((noinline)) static void print_at(int depth, double x, double y) {
    volatile int kept = depth;
    if (depth) {
        print_at(depth - 1, x, y);
    } else {
        number results[] = {%(results)s};
        for (unsigned i = 0; i < sizeof results / sizeof *results; i++)
            printf("=%%llu\n", results[i].bits);
    }
    if (kept != depth) abort();
}

int main(void) {
    while (!hil_port()->serial_read(&(uint8_t){0}, 1, 100)) continue;
    for (unsigned i = 0; i < sizeof pairs / sizeof *pairs; i++)
        print_at(i %% 11, pairs[i][0].real, pairs[i][1].real);
    static volatile double third = 1, three = 3;
    uint64_t began_us = hil_port()->clock_us();
    for (int i = 0; i < 240; i++) third = 1 / three;
    printf("a division takes %%d\n", (int)(hil_port()->clock_us() - began_us));
}"""
ARITHMETIC = {
    "x + y": np.add,
    "x - y": np.subtract,
    "x * y": np.multiply,
    "x / y": np.divide,
    "x < y": np.less,
    "(float)x": lambda x, _: x.astype(np.float32),
    "sqrt(x)": lambda x, _: np.sqrt(x),
}
FUNCTIONS = {
    "(int)-x + (double)(int64_t)(y * 1e12) + (unsigned)(x * 1e8)": (
        lambda x, y: np.trunc(-x) + np.trunc(y * 1e12) + np.trunc(x * 1e8)
    ),
    "pow(x, y)": np.power,
    "exp(x) * log(y)": lambda x, y: np.exp(x) * np.log(y),
    "sin(1e9 * x)": lambda x, _: np.sin(1e9 * x),
    "atan2(x, -y) + tanh(y) + floor(y)": lambda x, y: np.arctan2(x, -y) + np.tanh(y) + np.floor(y),
}
EXTREMES = [0.0, -0.0, 1.0, -1.0, 1 + 2**-52, 2**-53, 5e-324, 1e-40, 1.7e308, np.inf, np.nan]


def source(pairs, expressions):
    return {
        "main/main.c": SOURCE
        % {
            "pairs": ", ".join(f"{{{{{x}u}}, {{{y}u}}}}" for x, y in pairs.view(np.uint64)),
            "results": ", ".join(f"{{.real = {text}}}" for text in expressions),
        }
    }


def test_doubles_agree_with_numpy_and_take_time(build, output):
    draw = np.random.default_rng(0)
    ordinary = 10 ** draw.uniform(-2, 1.5, (22, 2))
    any_bits = draw.integers(0, 2**64, (60, 2), np.uint64).view(np.float64)
    pairs = np.concatenate([ordinary, any_bits, list(product(EXTREMES, repeat=2))])
    said = output(build(source(pairs, ARITHMETIC | FUNCTIONS), "xtensa"))
    printed = np.array([int(bits) for bits in re.findall(r"=(\d+)", said)], np.uint64)
    columns = printed.view(np.float64).reshape(len(pairs), -1).T
    results = dict(zip(ARITHMETIC | FUNCTIONS, columns, strict=True))

    with np.errstate(all="ignore"):
        for text, compute in ARITHMETIC.items():
            wanted = compute(*pairs.T).astype(np.float64)
            assert [x.hex() for x in results[text]] == [x.hex() for x in wanted], text
    for text, compute in FUNCTIONS.items():
        assert results[text][: len(ordinary)] == pytest.approx(compute(*ordinary.T), 1e-14), text
    instructions = int(re.search(r"a division takes (\d+)", said)[1])
    assert instructions > 2 * 53, "each bit of a quotient needs a comparison and a shift"


def test_the_package_is_named_if_it_is_missing(build, monkeypatch):
    monkeypatch.setattr(doubles, "_ARCHIVES", (*doubles._ARCHIVES, "no-such-archive.a"))
    with pytest.raises(BenchError, match="apt-get install picolibc-xtensa-lx106-elf"):
        build(source(np.ones((1, 2)), ["x * y"]), "xtensa")
