/* The manifest describes a stored job and where its parts lie. It is written once, after them. */
#ifndef HIL_MANIFEST_H
#define HIL_MANIFEST_H

#include "hil/store/nor.h"

/* Version 1 of the manifest held the text learner's settings in fixed places, so that learner reads
 * it. `decode` is given the default settings, and returns false if it cannot run the job. */
struct hil_old_format {
    bool (*decode)(const uint8_t body[HIL_NOR_RECORD_BODY_BYTES], hil_manifest *manifest);
};

hil_plan hil_manifest_plan(hil_t *h, const hil_manifest *manifest);

/* Returns a slot's offset in the partition. The offset of slot HIL_SLOTS is the job's end. */
uint64_t hil_slot_offset(const hil_plan *plan, const hil_dataset_label *dataset, unsigned slot);

/* Returns how many slots fit if the job has no dataset, up to HIL_MAX_SLOTS. */
uint32_t hil_slots_that_fit(const hil_t *h, const hil_plan *plan);

static inline uint32_t hil_slot_count(const hil_manifest *m) { return HIL_SLOTS + m->more_slots; }

static inline uint32_t hil_slot_at(const hil_manifest *m, unsigned slot) {
    return m->slots[0] + slot * (m->slots[1] - m->slots[0]);
}

hil_record_state hil_manifest_read(hil_t *h, hil_manifest *manifest);
hil_record_state hil_manifest_find(hil_t *h); /* takes any job to be of an unknown version */
bool hil_manifest_write(hil_t *h, const hil_manifest *manifest);
bool hil_manifest_erase(hil_t *h);

#endif
