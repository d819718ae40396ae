import math
from collections import namedtuple

import pytest
from matplotlib.image import imread

from hil.errors import UsageError
from hil.report.curve import sparkline, write_csv, write_plot

Point = namedtuple("Point", "step train_loss heldout_loss")
POINTS = [Point(10, 3.25, math.nan), Point(20, 2.5, 2.625)]


def test_csv_leaves_a_missing_loss_empty(tmp_path):
    write_csv(POINTS, tmp_path / "loss.csv")
    expected = "step,train_loss,heldout_loss\n10,3.25,\n20,2.5,2.625\n"
    assert (tmp_path / "loss.csv").read_text() == expected


@pytest.mark.filterwarnings("error::UserWarning:hil.report.curve")
def test_a_plot_draws_the_points_and_takes_its_title_as_text(tmp_path):
    def coloured(points):
        write_plot(points, tmp_path / "loss.png", title="$\\frac{$ \x1b 語")
        image = imread(tmp_path / "loss.png")
        return (image[..., 0] != image[..., 2]).sum()

    assert coloured([]) == 0
    assert coloured(POINTS) > 1000


def test_an_unknown_picture_format_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"\.png, \.svg or \.pdf"):
        write_plot(POINTS, tmp_path / "loss.doc", title="")


@pytest.mark.parametrize(
    ("values", "width", "bars"),
    [
        (range(8), 20, "▁▂▃▄▅▆▇█"),
        ([4, 4, math.nan, 0, 0], 2, "█▁"),
        ([2, 2], 5, "▁▁"),
        ([math.nan], 5, ""),
        ([1], 0, ""),
    ],
)
def test_sparkline(values, width, bars):
    assert sparkline(values, width) == bars
