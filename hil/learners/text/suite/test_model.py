from hil.learners.text.suite.small import small_job  # noqa: F401
from hil.suite.library.test_model import (  # noqa: F401
    test_a_model_takes_the_memory_that_it_plans,
    test_no_infinite_value_is_stored,
    test_the_host_reads_what_it_wrote,
)
