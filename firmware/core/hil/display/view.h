/* Where each part of a view goes on the screen. */
#ifndef HIL_DISPLAY_VIEW_H
#define HIL_DISPLAY_VIEW_H

#include "hil/display/canvas.h"
#include "hil/display/display.h"

void hil_draw_view(hil_canvas *picture, const hil_display_view *view);
void hil_draw_endless_view(hil_canvas *picture, const hil_display_view *view);

#endif
