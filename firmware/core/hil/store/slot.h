/* A slot holds one checkpoint: a record, a mark, the history, and each of the model's arrays. */
#ifndef HIL_SLOT_H
#define HIL_SLOT_H

#include "hil/store/nor.h"

uint64_t hil_slot_array_at(const hil_plan *plan, uint32_t array); /* from the slot's start */

/* Returns the size of one checkpoint of this model. */
uint64_t hil_slot_bytes(const hil_plan *plan);

hil_record_state hil_slot_read_record(const hil_t *h, uint32_t slot, hil_checkpoint *checkpoint);

/* Writes the model. The record goes last, so a cut leaves no checkpoint rather than half of one. */
bool hil_slot_write(hil_t *h, uint32_t slot, uint32_t sequence, hil_checkpoint *checkpoint);

/* Times the erasing and writing of the slot's start, and scales both up. Leaves no record. */
bool hil_slot_estimate(hil_t *h, uint32_t slot, uint32_t *estimate_us);

/* These read into the model, and return HIL_CORRUPT if the checksum is wrong. */
hil_result hil_slot_load_history(hil_t *h, uint32_t slot, const hil_checkpoint *checkpoint);
hil_result hil_slot_load_arrays(hil_t *h, uint32_t slot, const hil_checkpoint *checkpoint);
hil_result hil_slot_load_weights(hil_t *h, uint32_t slot, const hil_checkpoint *checkpoint);

/* Reads an array that lies at the offset `start`, and extends *crc with it. */
bool hil_slot_read_array(hil_t *h, uint32_t start, uint32_t array, bool into_model, uint32_t *crc);

/* Invalidates the slot's record, and leaves its other contents. */
bool hil_slot_revoke(hil_t *h, uint32_t slot);

/* Marks the slot once another holds a newer checkpoint. The mark reveals the loss of that newer
 * checkpoint, whichever part of it is damaged. */
bool hil_slot_supersede(hil_t *h, uint32_t slot);
bool hil_slot_is_superseded(const hil_t *h, uint32_t slot);

#endif
