from hil.suite.fixtures import *  # noqa: F403
from hil.suite.virtual import on_virtual  # noqa: F401
