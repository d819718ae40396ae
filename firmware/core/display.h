/* The optional SH1106 OLED, 128 x 64. */
#ifndef DISPLAY_H
#define DISPLAY_H

#include <stdbool.h>
#include <stdint.h>

#define DISPLAY_COLUMNS 21 /* characters in a line of text */
#define DISPLAY_CURVE_POINTS 128

typedef struct {
    const char *state; /* one short word: "idle", "training", "done", "failed" */
    uint32_t step, steps;
    float loss; /* the moving average; ignored at step 0 */
    uint32_t left_s;
    const float *curve; /* the loss so far, oldest first */
    uint32_t curve_points;
    const uint32_t *text; /* sampled text, as code points */
    uint32_t text_length;
} display_view;

/* True when a display answered and is due a new picture. Without one it is nearly free: it looks
 * again only now and then. Build a view only when this is true. */
bool display_due(void);

/* Draws the view and sends it, giving up at the first failed write. */
void display_show(const display_view *view);

#endif
