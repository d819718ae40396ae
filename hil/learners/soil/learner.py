"""The soil learner, as the harness sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import BenchError, UsageError
from hil.learner import Battery, Findings, RecordOptions, ReplayRequest, StreamLearner, setting
from hil.learners.soil.settings import SoilSettings
from hil.protocol.client import Client
from hil.results.progress import Log

_DEMO_DAYS, _DEMO_DRY_AT = 550, 0.16


@dataclass(frozen=True)
class SoilFile(RecordOptions):
    rain: float | None = setting(
        None,
        "For the score: the rise that counts as water (0.015 m³/m³, or the equivalent).",
        min=0,
        max=1e9,
    )


class Soil(StreamLearner):
    """Learns how a plot dries, from a probe on the ADC, and sleeps between readings."""

    name = "soil"
    Settings = SoilSettings
    Inputs = Battery
    budgets = "soil.toml"
    ReplayInputs = SoilFile
    suite = Path(__file__).parent / "suite"

    example_settings: Mapping[str, Any] = {
        "dry_mv": 2500,
        "wet_mv": 1500,
        "dry_at": 30,
        "drying": "falls",
    }
    fault_s = 3 * 86_400
    recovery_s = 86_400

    def example(self, settings: SoilSettings) -> Any:
        """A pot that dries by 12% a day, and so passes 30% early on its fourth day."""
        days = np.arange(0, 4.5, settings.every_min / (24 * 60))
        return 1500 + 10 * (32 + 12 * days)

    def replay(self, request: ReplayRequest) -> Findings:
        from hil.learners.soil.page import page_html
        from hil.learners.soil.reading import load_record
        from hil.learners.soil.replay import replay_record
        from hil.learners.soil.summary import Summary
        from hil.learners.soil.synthetic import PLOTS

        if len(request.paths) > 1:
            raise UsageError("soil replays one record at a time. Give one file.")
        demo = {} if request.paths else {"dry_at": _DEMO_DRY_AT}
        settings, options = SoilSettings.choose({**demo, **request.given}), request.inputs
        if request.paths:
            record = load_record(request.paths[0], options.format())
        else:
            record = PLOTS["loam"].record(_DEMO_DAYS)
        replayed = replay_record(request.connect(), record, settings, request.progress)
        summary = Summary.of(record, replayed, settings.dry_at, options.rain)
        for note in summary.notes():
            request.log(f"note: {note}")
        board = f"{request.board} ({request.kind} board)"
        lines = [
            f"{board} learned {record.name}: {summary.extent()}",
            summary.verdict(),
            *(
                f"  {name:22}{ratio:>6}   (mean error {error})"
                for name, error, ratio in summary.table()
            ),
            *summary.details(),
        ]
        return Findings(lines, summary.facts(), page_html(summary, board))

    def live_settings(self, given: Mapping[str, Any], log: Log) -> SoilSettings:
        settings = SoilSettings.for_probe(given)
        if "dry_mv" not in given:
            log("With no --dry-mv and --wet-mv, 0% is 3,100 mV and 100% is 0 mV. See --calibrate.")
        if settings.dry_at is None:
            log("With no --dry-at, it forecasts the moisture but will never ask for water.")
        return settings

    def complete_export(
        self, weights: Mapping[str, NDArray[Any]], facts: Mapping[str, Any]
    ) -> tuple[Mapping[str, NDArray[Any]], Mapping[str, Any]]:
        """The series starts with the number of its newest two-hour slot since 1970. The firmware
        measures the plot from the series again at its first reading."""
        return {}, {"time_s": int(weights["series"].flat[0]) * 2 * 3600}

    def calibrate(self, client: Client) -> Findings:
        mv = client.request("millivolts").integer("mv")
        if not mv:
            raise BenchError(
                "the probe gives under 100 mV. Check its wiring against docs/soil.md.",
                cause="sensor",
            )
        line = f"the probe gives {mv} mV. That is --dry-mv if it is dry, else --wet-mv."
        return Findings([line], {"mv": mv})


learner = Soil()
