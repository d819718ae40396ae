/* Shows the state of training on the display, if there is one. */
#ifndef HIL_SCREEN_H
#define HIL_SCREEN_H

#include "hil/state.h"

/* Call these between steps, when the display is due. They never change the weights. */
void hil_screen_show_run(hil_t *h);
void hil_screen_show_idle(hil_t *h);

hil_caption hil_screen_caption(hil_t *h); /* asks the learner for the display's last line */

#endif
