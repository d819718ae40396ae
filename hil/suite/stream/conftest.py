from hil.suite.stream.example import example, reference_replay  # noqa: F401
from hil.suite.stream.field import in_field  # noqa: F401
from hil.suite.virtual import on_virtual  # noqa: F401
