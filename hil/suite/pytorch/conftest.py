from hil.suite.fixtures import *  # noqa: F403
