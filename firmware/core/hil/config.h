/* Checks the configuration that was passed to hil_init(), and fills in the optional callbacks. */
#ifndef HIL_CONFIG_H
#define HIL_CONFIG_H

#include "hil/hil.h"

/* These return the first error, or NULL. The second is for a learner that has been applied. */
const char *hil_config_apply(hil_t *h, const hil_config *config);
const char *hil_learner_problem(const hil_learner *learner, bool trains);

/* Prints a configuration error on the serial line, and returns it. */
const char *hil_config_error(const hil_platform *platform, const char *problem);

/* Returns whether `name` has only the characters and the length that the protocol allows. */
bool hil_is_name(const char *name);

#endif
