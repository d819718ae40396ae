/* The optional SH1106 OLED, 128 x 64. */
#ifndef HIL_DISPLAY_H
#define HIL_DISPLAY_H

#include "hil/display/canvas.h"
#include "hil/state.h"

#define HIL_DISPLAY_CURVE_POINTS 128

typedef struct {
    const char *state; /* one short word: "idle", "training", "done", "worse", "failed" */
    uint32_t step, steps;
    float loss; /* the moving average; ignored at step 0 */
    uint32_t left_s;
    const float *curve; /* the loss so far, oldest first */
    uint32_t curve_points;
    const uint32_t *text; /* the caption, as code points */
    uint32_t text_length;

    /* An endless job has these in place of `steps` and `left_s`, and its `loss` is a score. */
    const char *note; /* one or two short words; NULL for any other job */
    uint32_t age_s;
} hil_display_view;

/* Returns true if a display is present and due for a refresh; build a view only then. Without a
 * display this is cheap, because it looks for one only now and then. */
bool hil_display_due(hil_t *h);

/* These send a picture, giving up at the first failed write. */
void hil_display_send(hil_t *h, const hil_canvas *picture);
void hil_display_show(hil_t *h, const hil_display_view *view);

#endif
