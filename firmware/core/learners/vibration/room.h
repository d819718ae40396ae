/* Tells a change in the room around a machine at rest from a change in the machine. */
#ifndef VIBRATION_ROOM_H
#define VIBRATION_ROOM_H

#include "mixture.h"

/* If `seen` is the machine at rest, but for a change that is faint beside the running machine,
 * returns a match with that state and a score of at most 1. Otherwise, returns `found`. */
match vibration_room_excuse(mixture *m, observation seen, match found);

#endif
