import click
import pytest

from hil.cli.main import COMMANDS, main


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_each_command_by_the_name_that_runs_it(name):
    assert main.get_command(click.Context(main), name).name == name
