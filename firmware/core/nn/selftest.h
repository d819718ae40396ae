/* A board runs these self-tests on its own kernels. */
#ifndef NN_SELFTEST_H
#define NN_SELFTEST_H

#include <stdbool.h>

#include "platform.h"

typedef struct {
    bool passed;
    uint32_t cases;    /* how many comparisons were made */
    float worst;       /* the worst error, or the count of differences */
    float limit;       /* the most that `worst` may be */
    const char *where; /* the tensor or kernel of the worst case: a-z, 0-9, _ and . */
} nn_selftest_result;

#define NN_SELFTEST_MOST_TRIALS 37u

/* These are two checksums of all that the plain kernels wrote in each trial. The host compares them
 * with known answers, which finds what is wrong in the plain and the fast kernel alike. */
typedef struct {
    uint32_t count;
    struct {
        uint32_t hash; /* changes with any bit */
        uint32_t sum;  /* takes the words as floats, and changes little with their rounding */
    } trials[NN_SELFTEST_MOST_TRIALS];
} nn_selftest_checksums;

/* These check the fast kernels against the plain ones. The first also runs the second. They append
 * to `checksums`, which starts as zeros, or is NULL. */
nn_selftest_result nn_selftest_kernels(const nn_platform *platform, uint32_t seed,
                                       nn_selftest_checksums *checksums);
nn_selftest_result nn_selftest_int8_kernels(const nn_platform *platform, uint32_t seed,
                                            nn_selftest_checksums *checksums);

/* Adds some words to the checksums of the trial that is under way. */
void nn_selftest_add(nn_selftest_checksums *checksums, const void *words, uint32_t bytes);

static inline void nn_selftest_end_trial(nn_selftest_checksums *checksums) {
    if (checksums) checksums->count++;
}

/* Checks the fast kernels against the plain ones. Call it once, at boot. Returns which set
 * nn_trusted_kernels() will give: "c", "xtensa", or after a mismatch "fallback", which is the plain
 * set. */
const char *nn_kernels_boot(const nn_platform *platform);

/* Counts one comparison, and keeps the worst. NaN is worse than any number. */
static inline void nn_selftest_note(nn_selftest_result *result, float error, const char *where) {
    result->cases++;
    if (result->worst != result->worst || error <= result->worst) return;
    result->worst = error;
    result->where = where;
}

static inline nn_selftest_result nn_selftest_begin(float limit) {
    return (nn_selftest_result){.limit = limit, .where = "none"};
}

static inline nn_selftest_result nn_selftest_end(nn_selftest_result result) {
    result.passed = result.cases > 0 && result.worst <= result.limit;
    return result;
}

static inline nn_selftest_result nn_selftest_no_memory(void) {
    return (nn_selftest_result){.where = "no_memory"};
}

#endif
