/* One checkpoint slot: a record, a mark, then the history, the weights and the momentum. */
#ifndef SLOT_H
#define SLOT_H

#include "store/nor.h"
#include "trainer/model.h"

typedef struct {
    uint32_t sequence; /* from 1, for each job */
    uint32_t history_crc, arrays_crc;
    uint32_t checkpoint_us; /* what this one took */
    model_progress progress;
} slot_record;

/* The bytes that a checkpoint of this model takes. */
uint64_t slot_used_bytes(const engine_config *config);

record_state slot_read_record(uint32_t slot, slot_record *record);

/* Writes the model. The record goes last, so a cut leaves no checkpoint rather than half of one. */
bool slot_write(uint32_t slot, uint32_t sequence, slot_record *record);

/* Times the writing of the slot's first block, and scales that to the whole. Leaves no record. */
bool slot_rehearse(uint32_t slot, uint32_t *estimate_us);

/* Each reads into the model, and gives OUTCOME_CORRUPT on a wrong checksum. */
outcome slot_load_history(uint32_t slot, const slot_record *record);
outcome slot_load_arrays(uint32_t slot, const slot_record *record);

/* Spoils the record, and leaves the rest. */
bool slot_revoke(uint32_t slot);

/* Set once the other slot holds a newer checkpoint. It is how the loss of that one is noticed,
 * whatever part of it is damaged. */
bool slot_supersede(uint32_t slot);
bool slot_is_superseded(uint32_t slot);

#endif
