#!/bin/bash
# The runner calls this before each job (ACTIONS_RUNNER_HOOK_JOB_STARTED). A fork's pull request
# brings its own workflow files, so only a check that lives on the bench machine can keep it out.

case ${GITHUB_EVENT_NAME:-} in
push | schedule | workflow_dispatch) exit 0 ;;
esac

echo "::error::This bench takes only pushes, schedules and manual runs."
# Failing is not enough, because the job's steps marked `if: always()` would still run.
if [[ $(<"/proc/$PPID/comm") == Runner.Worker ]]; then
    kill -KILL "$PPID"
fi
exit 1
