"""The geometry of report.html's figures. Positions are percentages, so they fit any width."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hil.checks.series import plotted_indices
from hil.report import figures
from hil.results.model import BoardResult, Curve, Measurement, TensorError

_MAX_POINTS = 600
_MAX_MARKERS = 40
_MAX_CURVES = 24
_LARGEST = 1e30  # larger values are treated as not finite, so that no span overflows
_DECADES = (-4, 2)  # log10(error / tolerance) at the two ends of a tensor's row
QUANTITIES = ("activation", "gradient", "momentum", "change")


@dataclass(frozen=True)
class Mark:
    at: float
    label: str


@dataclass(frozen=True)
class Line:
    name: str
    path: str  # an SVG path, with a gap where a value is not finite
    markers: list[tuple[float, float]]


@dataclass(frozen=True)
class LineChart:
    lines: list[Line]
    x_ticks: list[Mark]
    y_ticks: list[Mark]


@dataclass(frozen=True)
class Gauge:
    value: float
    minimum: float | None
    maximum: float | None


@dataclass(frozen=True)
class TensorRow:
    tensor: str
    dots: list[Mark]  # the worst comparison of each quantity
    worst: TensorError
    failed: bool


def steps_of(board: BoardResult, name: str) -> Sequence[int]:
    """Returns the steps at which `losses` or `step_us` were taken, from the curve `name`."""
    return next((curve.steps for curve in board.curves if curve.name == name), ())


def other_curves(board: BoardResult) -> list[Curve]:
    """Returns the curves that have at least two points and no card of their own."""
    drawn = {"loss": board.losses, "step_us": board.step_us}
    return [c for c in board.curves if c.values[1:] and not drawn.get(c.name)][:_MAX_CURVES]


def budgeted_sizes(board: BoardResult) -> list[Measurement]:
    sizes = [m for m in board.measurements if m.unit == "bytes" and m.value is not None]
    return [each for each in sizes if (each.minimum, each.maximum) != (None, None)]


def by_step(
    series: Mapping[str, Sequence[float]], unit: str, steps: Sequence[int] = ()
) -> LineChart | None:
    """Returns a chart of values against steps, which count from 1 unless they are given. Times are
    drawn from zero, so that jitter is not magnified."""
    values = [value for each in series.values() for value in each if _drawable(value)]
    if not values:
        return None
    low, high = 0.0 if unit == "us" else min(values), max(values)
    gap = _tick_spacing(max(high - low, abs(high) / 100, 1e-6) / 4)
    first, last = math.floor(low / gap), math.floor(high / gap) + 1
    y_range = (last * gap, first * gap)
    count = max(map(len, series.values()))
    if len(steps) != count or not all(map(_drawable, steps)):
        steps = range(1, count + 1)
    return LineChart(
        lines=[_line(name, each, steps, y_range) for name, each in series.items() if each],
        x_ticks=_step_ticks(steps[0], steps[-1]),
        y_ticks=[
            Mark(_percent(n * gap, *y_range), figures.quantity(n * gap, unit))
            for n in range(first, last + 1)
        ],
    )


def by_value(
    series: Mapping[str, Sequence[float]],
    xs: Sequence[float],
    x_unit: str,
    y_unit: str,
    y_span: tuple[float, float],
) -> LineChart:
    """Returns a chart of values against `xs`, which must rise. Values are clipped to `y_span`."""
    gap, x_gap = (_tick_spacing(max(b - a, 1e-6) / 5) for a, b in (y_span, (xs[0], xs[-1])))
    first, last = math.floor(y_span[0] / gap), math.ceil(y_span[1] / gap)
    y_range = (last * gap, first * gap)
    return LineChart(
        lines=[_line(name, each, xs, y_range) for name, each in series.items()],
        x_ticks=[
            Mark(_percent(n * x_gap, xs[0], xs[-1]), f"{n * x_gap:,g} {x_unit}")
            for n in range(math.ceil(xs[0] / x_gap), math.floor(xs[-1] / x_gap) + 1)
        ],
        y_ticks=[
            Mark(_percent(n * gap, *y_range), f"{n * gap:,g} {y_unit}")
            for n in range(first, last + 1)
        ],
    )


def time_unit(seconds: float) -> tuple[int, str]:
    """Returns the unit that suits a span of time: its length in seconds, and its symbol."""
    units = ((3 * 86_400, 86_400, "d"), (3 * 3600, 3600, "h"), (1200, 60, "min"))
    return next(((size, unit) for least, size, unit in units if seconds >= least), (1, "s"))


def _step_ticks(first: int, last: int) -> list[Mark]:
    stride = max(1, round(_tick_spacing(max(1, last - first + 1) / 5)))
    rounds = range(first - first % stride + stride, last + 1, stride)
    clear = [step for step in rounds if 2 * (step - first) >= stride]
    return [Mark(_percent(step, first, last), f"{step:,}") for step in (first, *clear)]


def trend(measurement: Measurement) -> Line | None:
    """Returns a line through earlier runs and this one. Its scale spans at least 4%, so that a
    small change looks small."""
    if not measurement.trend or measurement.value is None:
        return None
    values = [*(point.value for point in measurement.trend), measurement.value]
    if not all(map(_drawable, values)):
        return None
    middle = (min(values) + max(values)) / 2
    reach = max(max(values) - middle, abs(middle) / 50)
    y_range = (middle + reach, middle - reach)
    path = _line("", values, range(len(values)), y_range).path
    return Line(measurement.name, path, [(100.0, _percent(values[-1], *y_range))])


def trend_runs(measurement: Measurement) -> list[Mark]:
    """Returns the position and label of each earlier run on the trend line."""
    return [
        Mark(
            _percent(index, 0, len(measurement.trend)),
            f"{point.commit[:10]}: {figures.quantity(point.value, measurement.unit)}",
        )
        for index, point in enumerate(measurement.trend)
    ]


def gauge(measurement: Measurement) -> Gauge | None:
    value, low, high = measurement.value, measurement.minimum, measurement.maximum
    numbers = [each for each in (value, low, high) if each is not None]
    if value is None or len(numbers) == 1 or not all(map(_drawable, numbers)):
        return None
    end = 1.08 * max(numbers)
    if end <= 0:
        return None
    return Gauge(
        _percent(value, 0, end),
        None if low is None else _percent(low, 0, end),
        None if high is None else _percent(high, 0, end),
    )


def tensor_rows(errors: Sequence[TensorError]) -> list[TensorRow]:
    """An optimizer's state, such as "0.weight (exp_avg)", goes in its parameter's row."""
    worst: dict[str, dict[str, TensorError]] = {}
    for each in errors:
        name = each.tensor.partition(" (")[0] if each.quantity == "momentum" else each.tensor
        found = worst.setdefault(name, {})
        found[each.quantity] = max(found.get(each.quantity, each), each, key=_error_ratio)
    return [
        TensorRow(
            tensor,
            dots=[
                Mark(_on_log_scale(_error_ratio(each)), each.quantity) for each in found.values()
            ],
            worst=max(found.values(), key=_error_ratio),
            failed=any(_error_ratio(each) > 1 for each in found.values()),
        )
        for tensor, found in worst.items()
    ]


def tolerance_ticks() -> list[Mark]:
    labels = {1e-4: "≤ 0.01%", 1e-2: "1%", 1.0: "100%"}
    return [Mark(_on_log_scale(share), label) for share, label in labels.items()]


def _error_ratio(comparison: TensorError) -> float:
    """Returns the error as a fraction of the tolerance. NaN counts as infinite."""
    error, tolerance = comparison.error, comparison.tolerance
    if not (math.isfinite(error) and tolerance > 0):
        return 0.0 if error == 0 else math.inf
    return error / tolerance


def _on_log_scale(share: float) -> float:
    return _percent(math.log10(share), *_DECADES) if share > 0 else 0.0


def _line(
    name: str, values: Sequence[float], steps: Sequence[float], y_range: tuple[float, float]
) -> Line:
    path, markers, pen = [], [], "M"
    for index in plotted_indices(values, _MAX_POINTS):
        if _drawable(values[index]):
            x, y = _percent(steps[index], steps[0], steps[-1]), _percent(values[index], *y_range)
            path.append(f"{pen}{x} {y}")
            markers.append((x, y))
        pen = "L" if _drawable(values[index]) else "M"
    return Line(name, "".join(path), markers if len(markers) <= _MAX_MARKERS else [])


def _drawable(value: float) -> bool:
    return abs(value) < _LARGEST


def _percent(value: float, start: float, end: float) -> float:
    share = (value - start) / (end - start) if end != start else 0.5
    return round(100 * min(1.0, max(0.0, share)), 2)


def _tick_spacing(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
