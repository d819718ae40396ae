from hil.smoke.fixtures import *  # noqa: F403
