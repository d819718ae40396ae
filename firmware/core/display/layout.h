/* Where each part of a view goes on the screen. */
#ifndef DISPLAY_LAYOUT_H
#define DISPLAY_LAYOUT_H

#include "display.h"
#include "display/canvas.h"

void layout_draw(canvas *picture, const display_view *view);

#endif
