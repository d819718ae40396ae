"""What does not depend on the job's size, and the budgets that cover the whole test."""

from hil.learners.text.suite.fixtures import side_job  # noqa: F401
from hil.learners.text.suite.test_leaks import test_runs_leak_nothing  # noqa: F401
from hil.learners.text.suite.test_lifecycle import (  # noqa: F401
    test_a_run_grows_old,
    test_a_run_saves_many_checkpoints,
    test_a_stored_run_that_diverges_stays_stopped,
    test_an_attached_run_lives_its_whole_life,
    test_the_memory_marks_are_true,
    test_the_time_left_counts_checkpoints_and_evaluations,
    test_written_weights_survive_a_reset,
)
from hil.suite.test_memory import (  # noqa: F401
    test_nothing_wrote_past_its_buffer,
    test_the_app_leaves_room_in_its_partition,
    test_the_whole_run_left_headroom,
    test_training_leaves_a_large_block,
    test_training_state,
)
