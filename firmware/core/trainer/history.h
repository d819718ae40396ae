/* The loss over a run of any length, in a fixed space. Steps are grouped by a stride, which doubles
 * whenever the space is full. A group has one point, and one more at its last evaluation. */
#ifndef HISTORY_H
#define HISTORY_H

#include <stdint.h>

#define HISTORY_POINTS 256u

typedef struct {
    uint32_t step;
    float train_loss;   /* the mean since the point before */
    float heldout_loss; /* NaN where not evaluated */
} history_point;

/* Part of the checkpoint format. */
typedef struct {
    uint32_t origin; /* the step that training started from */
    uint32_t stride, count, reserved;
    history_point points[HISTORY_POINTS];
} loss_history;

void history_begin(loss_history *history, uint32_t origin);
void history_add_step(loss_history *history, uint32_t step, float loss);

/* Belongs to the last step added; dropped when there is none. */
void history_add_heldout(loss_history *history, float loss);

#endif
