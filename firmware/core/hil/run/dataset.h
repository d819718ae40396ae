/* The dataset in memory. It is one block, which is in PSRAM if the board has any. Without PSRAM,
 * examples that would leave the model no room are read in place from the flash. */
#ifndef HIL_DATASET_H
#define HIL_DATASET_H

#include "hil/state.h"

static inline bool hil_needs_dataset(const hil_t *h) {
    return h->learner.example_bytes || h->learner.accepts;
}

/* Returns whether the learner can run this job on the dataset that the job's label describes. */
bool hil_dataset_suits(const hil_job *job);

bool hil_dataset_is_loaded(const hil_t *h, const hil_dataset_label *label);

/* No model may be using the dataset that is dropped. */
void hil_dataset_drop(hil_t *h);

/* Each of these first drops the old dataset. The first makes room in RAM for the new one, and the
 * second returns whether that should lie in flash instead. */
hil_result hil_dataset_begin(hil_t *h, const hil_dataset_label *label);
bool hil_dataset_belongs_in_flash(hil_t *h, const hil_dataset_label *label);

/* Takes the flash's first `written_bytes` as the start of the dataset. The rest must be erased. */
void hil_dataset_begin_in_flash(hil_t *h, const hil_dataset_label *label, uint32_t written_bytes);

hil_result hil_dataset_append(hil_t *h, const void *bytes, uint32_t length);

/* Returns whether these bytes, at most 512, have been received at this offset. */
bool hil_dataset_holds(const hil_t *h, uint32_t offset, const void *bytes, uint32_t length);

/* Maps flash that lies behind the dataset, or returns NULL. A platform has one mapping at a time,
 * so a dataset in flash is mapped again along with it. */
const uint8_t *hil_dataset_map_beside(hil_t *h, uint32_t offset, uint32_t length);

/* Verifies an upload and marks it ready. An incomplete or damaged upload is dropped. */
hil_result hil_dataset_commit(hil_t *h);

#endif
