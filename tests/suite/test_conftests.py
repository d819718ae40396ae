"""pytest makes every conftest's fixtures global when the package lies outside its root folder, as
it does for users. So one that overrides another would work only in our own checkout."""

import importlib
from collections import defaultdict

import pytest

from hil.files.paths import PACKAGE


@pytest.mark.parametrize("kind", ["suite", "smoke"])
def test_no_conftest_overrides_the_fixture_of_another(kind):
    fixture_type = type(pytest.fixture(lambda: None))
    versions = defaultdict(set)
    for path in PACKAGE.rglob("conftest.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        if kind in parts:
            for name, value in vars(importlib.import_module(".".join(parts))).items():
                if isinstance(value, fixture_type):
                    versions[name].add(value)
    assert "short_run" in versions
    assert [name for name, each in versions.items() if len(each) > 1] == []
