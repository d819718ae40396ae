"""The tests of `hil smoke`: the long run's own job, tried briefly."""
