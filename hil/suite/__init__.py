"""The tests that run against a board."""

# The checks that name a bug's place come before those that only see its effects. Memory comes last,
# so that its lowest marks cover everything.
FIRST = ("test_identity", "test_selftests", "test_lockstep", "test_learning", "test_timing")
LAST = ("test_determinism", "test_leaks", "test_checkpoint", "test_memory")
