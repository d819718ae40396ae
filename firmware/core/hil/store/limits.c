#include "hil/store/limits.h"

#include "hil/digest/crc32.h"
#include "hil/scalar.h"
#include "hil/store/job.h"
#include "hil/store/nor.h"
#include "hil/store/places.h"

#define MAGIC "HILL"
#define VERSION 1u
#define MAX_BOUNDS 20u

enum { LAST_VALUE, LOWEST_VALUE, HIGHEST_VALUE };

/* One side of a limit, as it lies in flash and travels on the serial line. */
typedef struct {
    uint32_t name_crc;
    float value;
    uint8_t is_maximum, take, shows_learning, must_arrive;
} bound;

typedef struct {
    uint32_t count;
    bound bounds[MAX_BOUNDS];
} bound_list;

_Static_assert(sizeof(bound_list) == HIL_NOR_RECORD_BODY_BYTES,
               "docs/reference/checkpoints.md fixes this");

hil_result hil_limits_answer(hil_t *h, hil_request *r) {
    bound_list list = {0};
    uint32_t length = hil_arg_base64(r, "data", (uint8_t *)list.bounds, sizeof list.bounds);
    hil_arg_check(r, "data", length % sizeof(bound) == 0);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (!h->store.loaded || hil_store_job_state(h) != HIL_JOB_UNFINISHED) return HIL_NO_JOB;
    hil_record record;
    if (hil_record_read(h, HIL_STORE_LIMITS_AT, MAGIC, VERSION, &record) != HIL_RECORD_ABSENT)
        return HIL_GUARDED; /* flash can be written only once */
    list.count = length / sizeof(bound);
    record.version = VERSION;
    __builtin_memcpy(record.body, &list, sizeof list);
    return hil_record_write(h, HIL_STORE_LIMITS_AT, MAGIC, &record) ? HIL_OK : HIL_FLASH;
}

static const hil_metric *find_metric(const hil_t *h, uint32_t name_crc) {
    const hil_metric *all = h->model.metrics;
    for (const hil_metric *m = all; m < all + HIL_MAX_METRICS && m->name; m++) {
        uint32_t crc = 0;
        for (const char *c = m->name; *c; c++) crc = hil_crc32_extend(crc, c, 1);
        if (crc == name_crc) return m;
    }
    return NULL;
}

static bool holds(const bound *b, const hil_metric *m) {
    float value = b->take == LAST_VALUE     ? m->value
                  : b->take == LOWEST_VALUE ? m->lowest
                                            : m->highest;
    return b->is_maximum ? value <= b->value : value >= b->value;
}

bool hil_limits_judge(hil_t *h) {
    hil_record record;
    bool finished = h->model.progress.step == h->model.job.steps, learned = false;
    if (!h->model.metrics[0].name && !finished) return true;
    hil_record_state state = hil_record_read(h, HIL_STORE_LIMITS_AT, MAGIC, VERSION, &record);
    if (state != HIL_RECORD_VALID) return state != HIL_RECORD_UNREADABLE;
    if (hil_limits_read_verdict(h) != HIL_LIMITS_UNDECIDED) return true;
    bound_list list;
    __builtin_memcpy(&list, record.body, sizeof list);
    for (uint32_t i = 0; i < list.count && i < MAX_BOUNDS; i++) {
        const bound *b = &list.bounds[i];
        const hil_metric *m = find_metric(h, b->name_crc);
        bool for_every_value = b->take == (b->is_maximum ? HIGHEST_VALUE : LOWEST_VALUE);
        /* A reset clears the metrics, so a mark remembers that this bound has been judged. */
        uint32_t judged_at = HIL_STORE_JUDGED_AT + i * sizeof(uint32_t);
        if (!m && finished && b->must_arrive && !hil_nor_has_mark(h, judged_at))
            return hil_nor_set_mark(h, HIL_STORE_MISSED_AT);
        if (!m || !(finished || for_every_value)) continue;
        if (!holds(b, m)) return hil_nor_set_mark(h, HIL_STORE_MISSED_AT);
        if (!hil_nor_set_mark(h, judged_at)) return false;
        learned |= b->shows_learning != 0;
    }
    return !(finished && learned) || hil_nor_set_mark(h, HIL_STORE_LEARNED_AT);
}

hil_limits_verdict hil_limits_read_verdict(const hil_t *h) {
    if (hil_nor_has_mark(h, HIL_STORE_MISSED_AT)) return HIL_LIMITS_MISSED;
    return hil_nor_has_mark(h, HIL_STORE_LEARNED_AT) ? HIL_LIMITS_LEARNED : HIL_LIMITS_UNDECIDED;
}

void hil_limits_put(hil_t *h) {
    hil_limits_verdict verdict = hil_limits_read_verdict(h);
    if (verdict != HIL_LIMITS_UNDECIDED)
        hil_put_word(h, "verdict_on_limits", verdict == HIL_LIMITS_MISSED ? "missed" : "learned");
    hil_record record;
    if (hil_record_read(h, HIL_STORE_LIMITS_AT, MAGIC, VERSION, &record) != HIL_RECORD_VALID)
        return;
    bound_list list;
    __builtin_memcpy(&list, record.body, sizeof list);
    size_t length = hil_min(list.count, MAX_BOUNDS) * sizeof(bound);
    hil_put_uint(h, "limits_crc", hil_crc32_extend(0, list.bounds, length));
}
