/* The SH1106's command stream. Each function stops, and returns false, at a failed write. */
#ifndef DISPLAY_SH1106_H
#define DISPLAY_SH1106_H

#include <stdbool.h>

#include "display/canvas.h"

/* Powers the controller up. The panel stays dark until it has a picture. */
bool sh1106_start(void);
bool sh1106_show(const canvas *picture);

#endif
