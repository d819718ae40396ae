"""`[measurements.NAME]`: a number of the user's own, with its unit, limits and direction."""

import re
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from hil.checks.quantities import Quantity, Take
from hil.results.model import PLAIN_UNIT, Allowance

_SPELLINGS = {"%": "percent", "B": "bytes", "µs": "us", "\u03bcs": "us"}
_TIMES = ("us", "ms", "s")
# The words, in a figure's name, that mark it as a measure of learning.
_RISING = frozenset((
    "accuracy", "acc", "precision", "recall", "f1", "auc", "iou", "r2", "score", "reward",
    "correct", "top1", "top5",
))  # fmt: skip
_FALLING = frozenset((
    "loss", "error", "err", "mse", "rmse", "mae", "nll", "perplexity", "ppl", "cost", "residual",
))  # fmt: skip


class Declared(BaseModel, frozen=True):
    unit: str = ""
    meaning: Annotated[str, Field(max_length=200)] = ""
    min: float | None = Field(default=None, allow_inf_nan=False)
    max: float | None = Field(default=None, allow_inf_nan=False)
    better: Literal["lower", "higher"] | None = None
    take: Take | None = None
    allowance: float | str | None = None  # an amount in its unit, or a share such as "5%"
    from_tests: bool = False

    @field_validator("unit")
    @classmethod
    def _plain(cls, unit: str) -> str:
        if not PLAIN_UNIT.fullmatch(unit):
            raise ValueError("write it with at most 16 letters, digits, spaces, %, ° and /")
        return _SPELLINGS.get(unit, unit)

    @field_validator("allowance")
    @classmethod
    def _an_amount_or_a_share(cls, allowance: float | str) -> float | str:
        if isinstance(allowance, str):
            sound = bool(re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})? ?%", allowance))
        else:
            sound = 0 <= allowance < float("inf")
        if not sound:
            raise ValueError('write an amount, such as 0.02, or a percentage, such as "5%"')
        return allowance

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("its min is above its max: swap them")
        return self

    def quantity(self, name: str, known: Quantity | None = None) -> Quantity:
        """Returns the declared quantity. If it is one of the suite's own, given as `known`, only an
        allowance and a missing unit are taken from here. It may have no limit to show which way is
        worse."""
        if known:
            wants_room = name.endswith(("_free_min", "_largest_block"))
            tracked: Literal["lower", "higher"] = "higher" if wants_room else "lower"
            return replace(
                known, unit=known.unit or self.unit, allowance=self._allowance(),
                better=None if known.nature == "untracked" else tracked,
            )  # fmt: skip
        return Quantity(
            self.meaning or name, self.unit, "timed" if self.unit in _TIMES else "varying",
            better=self.better or self._evident_direction(name), take=self.take,
            learning=self._learning(name), allowance=self._allowance(), from_tests=self.from_tests,
        )  # fmt: skip

    def _learning(self, name: str) -> Literal["rises", "falls"] | None:
        """Says which way a figure moves as the model learns, if it is a measure of learning.

        Being better when lower does not make it one: so are a current and a count of lost frames.
        """
        words, pure = re.split(r"[_.]", name.lower()), self.unit in ("", "percent", "ratio", "nats")
        if self.better == "higher" and pure:
            return "rises"
        if self.better == "lower" and self.unit == "nats":
            return "falls"
        for word in reversed(words if pure else words[-1:]):
            if word in _RISING | _FALLING:
                return "rises" if word in _RISING else "falls"
        return None

    def _evident_direction(self, name: str) -> Literal["lower", "higher"] | None:
        last_word = re.split(r"[_.]", name)[-1]
        if last_word == "loss" or self.unit in _TIMES:
            return "lower"
        return "higher" if last_word == "accuracy" else None

    def _allowance(self) -> Allowance | None:
        if isinstance(self.allowance, str):
            return Allowance(share=float(self.allowance.rstrip("%")) / 100)
        return None if self.allowance is None else Allowance(amount=self.allowance)
