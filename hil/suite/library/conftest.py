from hil.suite.library.small_job import small_job  # noqa: F401
from hil.suite.virtual import on_virtual  # noqa: F401
