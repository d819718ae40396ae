#include "outcome.h"

const char *outcome_name(outcome result) {
    static const char *const names[] = {
        [OUTCOME_OK] = "none",
        [OUTCOME_UNKNOWN_COMMAND] = "unknown-command",
        [OUTCOME_BAD_ARGUMENT] = "bad-argument",
        [OUTCOME_BUSY] = "busy",
        [OUTCOME_GUARDED] = "guarded",
        [OUTCOME_NO_CORPUS] = "no-corpus",
        [OUTCOME_NO_MODEL] = "no-model",
        [OUTCOME_NO_JOB] = "no-job",
        [OUTCOME_NO_PROBE] = "no-probe",
        [OUTCOME_BAD_CORPUS] = "bad-corpus",
        [OUTCOME_NO_MEMORY] = "no-memory",
        [OUTCOME_NO_FLASH] = "no-flash",
        [OUTCOME_FLASH] = "flash",
        [OUTCOME_CORRUPT] = "corrupt",
        [OUTCOME_NOT_FINITE] = "not-finite",
        [OUTCOME_CRASH_LOOP] = "crash-loop",
    };
    return names[result];
}
