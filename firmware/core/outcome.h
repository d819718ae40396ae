/* How an operation ended. Each failure is an error code of docs/protocol.md. */
#ifndef OUTCOME_H
#define OUTCOME_H

typedef enum {
    OUTCOME_OK,
    OUTCOME_UNKNOWN_COMMAND,
    OUTCOME_BAD_ARGUMENT,
    OUTCOME_BUSY,
    OUTCOME_GUARDED,
    OUTCOME_NO_CORPUS,
    OUTCOME_NO_MODEL,
    OUTCOME_NO_JOB,
    OUTCOME_NO_PROBE,
    OUTCOME_BAD_CORPUS,
    OUTCOME_NO_MEMORY,
    OUTCOME_NO_FLASH,
    OUTCOME_FLASH,
    OUTCOME_CORRUPT,
    OUTCOME_NOT_FINITE,
    OUTCOME_CRASH_LOOP,
} outcome;

const char *outcome_name(outcome result);

#endif
