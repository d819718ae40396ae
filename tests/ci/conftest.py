import pytest
import yaml


@pytest.fixture(scope="session")
def workflows(root):
    paths = sorted((root / ".github/workflows").iterdir())
    return {path.stem: yaml.safe_load(path.read_text()) for path in paths}
