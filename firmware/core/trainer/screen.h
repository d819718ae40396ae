/* Feeds the display, when there is one, from the state of training. */
#ifndef SCREEN_H
#define SCREEN_H

/* Call between turns. It never changes the weights. */
void screen_refresh(void);

#endif
