/* The stored job's copy of its dataset. */
#ifndef HIL_STORED_DATASET_H
#define HIL_STORED_DATASET_H

#include "hil/state.h"

/* Prepares to upload a dataset straight into flash, unless it lies there already and so is ready.
 * That discards a stored job that has another dataset, or is refused if the job is guarded. */
hil_result hil_stored_dataset_receive(hil_t *h, const hil_dataset_label *label);

/* Erases the flash below `end` for a new job, except for the model's dataset if it lies there. */
bool hil_stored_dataset_erase_around(hil_t *h, uint32_t end);

/* Writes the model's dataset, and the spare copy of its header, to erased flash. */
bool hil_stored_dataset_write(hil_t *h);

/* Loads the dataset if it is not in memory. If the stored copy was damaged and the host has
 * uploaded it again, rewrites that copy. There must be no model in memory. */
hil_result hil_stored_dataset_load(hil_t *h);

/* Reads the spare header. If that is invalid, reads the dataset's own and returns HIL_CORRUPT. */
hil_result hil_stored_dataset_header(const hil_t *h, void *header);

#endif
