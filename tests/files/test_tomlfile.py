from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, Field, model_validator

from hil.errors import UsageError
from hil.files.tomlfile import load_toml


class Limit(BaseModel):
    min: int | float | None = None
    max: float | None = None
    provisional: bool = False

    @model_validator(mode="after")
    def _has_a_bound(self):
        if self.min is None and self.max is None:
            raise ValueError("give it min, max or both")
        return self


class Board(BaseModel):
    name: str
    link: Literal["usb-jtag", "bridge"] = "bridge"
    baud: int = Field(default=115200, gt=0)
    power_cycle: tuple[str, ...] = ()
    log: Path | None = None


class Settings(BaseModel):
    version: Literal[1] = 1
    board: list[Board] = []
    limits: dict[Literal["all", "virtual"], dict[str, Limit]] = {}


CLEAN = """version = 1
[[board]]
name = "café"
power_cycle = ["uhubctl", "-a"]
log = "x.log"
[limits.all]
heap = { min = 3, max = 4 }
"""
BOARD = '[[board]]\nname = "a"\n'


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "a.toml").write_bytes(data.encode() if isinstance(data, str) else data)
        return load_toml(tmp_path / "a.toml", Settings)

    return load


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_as_people_save_it_is_the_clean_file(load, encoding, line_end):
    assert load(CLEAN.replace("\n", line_end).encode(encoding)) == Settings(
        board=[Board(name="café", power_cycle=("uhubctl", "-a"), log=Path("x.log"))],
        limits={"all": {"heap": Limit(min=3, max=4.0)}},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "a.toml is empty"),
        ("verison = 1", "unknown key verison. Did you mean version?"),
        (BOARD + "Power-Cycle = []", "key board[0].Power-Cycle. Did you mean power_cycle?"),
        (BOARD + "zzz = 1", "Use one of: name, link, baud, power_cycle, log."),
        ("[limits.virtaul]", "unknown key limits.virtaul. Did you mean virtual?"),
        ("limits.all.x.maximum = 1", "unknown key limits.all.x.maximum. Did you mean max?"),
        ('limits.all.x.max = "3 KiB"', "must be a number, with no quotes or unit"),
        ("limits.all.x.max = true", "limits.all.x.max is true, but must be a number"),
        ("limits.all.x.max = nan", "nan: `limits.all.x.max = nan`"),
        ("limits.all.x = 3", "x is 3, but must be a table, such as"),
        ("limits.all.x = {}", "limits.all.x: give it min, max or both."),
        ("limits.all.x = { max = 1, provisional = 1 }", "must be true or false"),
        (BOARD + "baud = 9.5", "board[0].baud is 9.5, but must be a whole number"),
        (BOARD + "baud = 0", "board[0].baud is 0, but must be greater than 0."),
        (BOARD + 'link = "usb_jtag"', "Did you mean usb-jtag?"),
        (BOARD + 'power_cycle = "uhubctl -a"', "must be a list"),
        ("[[board]]\nname = 7", "name is 7, but must be text in quotes."),
        ("[[board]]\nname = 2020-01-02", "must be text in quotes"),
        ("[[board]]", "board[0].name is missing"),
        ('[board]\nname = "a"', "[[double brackets]]"),
        ("version = 2\nnew_key = 1", "has version 2, and this release reads up to version 1"),
        ("[[board]]\nname = “a”", "smart quotes"),
        ("[[board]]\nname = “a”".encode("cp1252"), "smart quotes"),
        ("version\u00a0= 1\n", "non-breaking space"),
        ("```toml\nversion = 1\n```", "Markdown fence"),
        ("<<<<<<< HEAD\nversion = 1\n=======\n>>>>>>> main", "Finish the merge"),
        ("x = 32 KiB\n", "no unit"),
        ("x = 0,5\n", "decimal point"),
        ("x = True\n", "lower case"),
        ("x = desk\n", "Put text in quotes"),
        ('x = "C:\\Users"\n', "single quotes"),
        pytest.param("x = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("x = " + "9" * 5000, "not valid TOML", id="digits"),
        pytest.param("#" * (1 << 20) + "\n", "too large", id="large"),
        (b"\x00\x01\x02", "binary"),
    ],
)
def test_a_mistake_is_named_with_its_way_out(load, text, message):
    with pytest.raises(UsageError) as error:
        load(text)
    assert message in str(error.value)
    assert "a.toml" in str(error.value)
    assert "\n" not in str(error.value)


def test_several_mistakes_are_reported_together(load):
    with pytest.raises(UsageError, match=r"(?s)key a\..*key b\."):
        load("a = 1\nb = 2")
