#include "trainer/history.h"

#include "scalar.h"

void history_begin(loss_history *h, uint32_t origin) {
    __builtin_memset(h, 0, sizeof *h);
    h->origin = origin;
    h->stride = 1;
}

static bool absorbs(const loss_history *h, history_point later, history_point earlier) {
    return (later.step - 1) / h->stride == (earlier.step - 1) / h->stride &&
           (real_is_finite(later.heldout_loss) || !real_is_finite(earlier.heldout_loss));
}

static void append(loss_history *h, history_point point) {
    while (h->count > 0 && absorbs(h, point, h->points[h->count - 1])) {
        history_point earlier = h->points[--h->count];
        uint32_t from = h->count > 0 ? h->points[h->count - 1].step : h->origin;
        float share = (float)(point.step - earlier.step) / (float)(point.step - from);
        point.train_loss = earlier.train_loss + (point.train_loss - earlier.train_loss) * share;
    }
    h->points[h->count++] = point;
}

static void double_stride(loss_history *h) {
    uint32_t count = h->count;
    h->stride *= 2;
    h->count = 0;
    for (uint32_t i = 0; i < count; i++) append(h, h->points[i]);
}

void history_add_step(loss_history *h, uint32_t step, float loss) {
    while (h->count == HISTORY_POINTS) double_stride(h);
    append(h, (history_point){step, loss, NOT_A_NUMBER});
}

void history_add_heldout(loss_history *h, float loss) {
    if (h->count == 0) return;
    history_point point = h->points[--h->count];
    point.heldout_loss = loss;
    append(h, point);
}
