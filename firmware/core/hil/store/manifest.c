#include "hil/store/manifest.h"

#include "hil/app_kind.h"
#include "hil/digest/crc32.h"
#include "hil/run/dataset.h"
#include "hil/run/settings.h"
#include "hil/scalar.h"
#include "hil/store/places.h"
#include "hil/store/slot.h"

#define MAGIC "HILJ"
#define VERSION 2u
#define COPIES 2u /* every checkpoint depends on it, so one bad bit must not lose it */

enum { FLAG_SEEDED = 1, FLAG_ONE_WORKER = 4 };

/* The manifest's layout in flash. The fields that version 1 had for all learners have not moved. */
typedef struct {
    hil_store_options options;
    uint32_t shape[2];
    uint8_t sha256[HIL_SHA256_BYTES];
    uint32_t dataset_bytes, names_crc, setting_count, flags;
    uint32_t seed, state_bytes, steps;
    float first_heldout;
    uint32_t slots[HIL_SLOTS];
    uint32_t checkpoint_estimate_us;
    hil_value settings[HIL_MAX_SETTINGS]; /* in the order of the learner's table */
    uint32_t more_slots;
    uint8_t init_hash[HIL_INIT_HASH_BYTES];
} stored_manifest;

_Static_assert(sizeof(stored_manifest) == 216, "docs/reference/checkpoints.md fixes the manifest");

static uint32_t copy_at(unsigned copy) {
    return HIL_STORE_MANIFEST_AT + copy * HIL_NOR_RECORD_BYTES;
}

static uint64_t whole_blocks(uint64_t bytes) {
    return hil_divide_up(bytes, HIL_FLASH_BLOCK) * HIL_FLASH_BLOCK;
}

uint64_t hil_slot_offset(const hil_plan *plan, const hil_dataset_label *dataset, unsigned slot) {
    return whole_blocks((uint64_t)HIL_STORE_DATASET_AT + dataset->length) +
           slot * whole_blocks(hil_slot_bytes(plan));
}

uint32_t hil_slots_that_fit(const hil_t *h, const hil_plan *plan) {
    uint32_t count = 0;
    while (count < HIL_MAX_SLOTS &&
           hil_slot_offset(plan, &(hil_dataset_label){0}, count + 1) <= h->identity.store_bytes)
        count++;
    return count;
}

hil_plan hil_manifest_plan(hil_t *h, const hil_manifest *m) {
    hil_job job = hil_job_of(h, &m->settings, &m->dataset);
    return h->learner.plan(&job);
}

static uint32_t state_bytes(hil_t *h, const hil_manifest *m) {
    hil_plan plan = hil_manifest_plan(h, m);
    uint64_t sum = 0;
    for (unsigned array = 0; array < HIL_MAX_ARRAYS; array++) sum += plan.arrays[array].bytes;
    return hil_saturated(sum);
}

static uint32_t add_name(uint32_t crc, const char *name) {
    do crc = hil_crc32_extend(crc, name, 1);
    while (*name++);
    return crc;
}

/* This checksum differs between learners, and changes if a learner's settings are reordered. */
static uint32_t names_crc(const hil_learner *learner, uint32_t setting_count) {
    uint32_t crc = add_name(0, learner->name);
    for (uint32_t i = 0; i < setting_count; i++) crc = add_name(crc, learner->settings[i].name);
    return crc;
}

static uint32_t setting_count(const hil_learner *learner) {
    uint32_t count = 0;
    while (learner->settings[count].name) count++;
    return count;
}

static hil_record encode(hil_t *h, const hil_manifest *m) {
    const hil_learner *learner = &h->learner;
    stored_manifest s = {
        .options = m->options,
        .shape = {m->dataset.shape[0], m->dataset.shape[1]},
        .dataset_bytes = m->dataset.length,
        .names_crc = names_crc(learner, setting_count(learner)),
        .setting_count = setting_count(learner),
        .flags = (m->seeded ? FLAG_SEEDED : 0u) | (m->settings.workers == 1 ? FLAG_ONE_WORKER : 0u),
        .seed = m->settings.seed,
        .state_bytes = state_bytes(h, m),
        .steps = m->settings.steps,
        .first_heldout = m->first_heldout,
        .more_slots = m->more_slots,
        .slots = {m->slots[0], m->slots[1]},
        .checkpoint_estimate_us = m->checkpoint_estimate_us,
    };
    __builtin_memcpy(s.sha256, m->dataset.sha256, sizeof s.sha256);
    __builtin_memcpy(s.init_hash, m->init_hash, sizeof s.init_hash);
    for (uint32_t i = 0; i < s.setting_count; i++)
        s.settings[i] = m->settings.own[hil_setting_index(&learner->settings[i])];
    hil_record record = {.version = VERSION};
    __builtin_memcpy(record.body, &s, sizeof s);
    return record;
}

static bool is_runnable(hil_t *h, const hil_manifest *m) {
    hil_job job = hil_job_of(h, &m->settings, &m->dataset);
    bool mode_suits =
        h->kind->load_dataset ? m->options.mode <= HIL_TRIAL : m->options.mode == HIL_ENDLESS;
    if (!mode_suits || m->more_slots > HIL_MAX_SLOTS - HIL_SLOTS || m->options.eval_examples == 0 ||
        !hil_settings_valid(h, &m->settings) || !hil_dataset_suits(&job))
        return false;
    hil_plan plan = hil_manifest_plan(h, m);
    return m->slots[0] == hil_slot_offset(&plan, &m->dataset, 0) &&
           m->slots[1] == hil_slot_offset(&plan, &m->dataset, 1) &&
           hil_slot_offset(&plan, &m->dataset, hil_slot_count(m)) <= h->identity.store_bytes;
}

/* Returns false for a job that this firmware cannot run, as from another release or learner. */
static bool decode(hil_t *h, const hil_record *record, hil_manifest *m) {
    const hil_learner *learner = &h->learner;
    *m = (hil_manifest){
        .settings = hil_settings_default(h), .seeded = true, .first_heldout = HIL_NOT_A_NUMBER};
    if (!learner->plan) return false;
    if (record->version == 1)
        return learner->old_format && learner->old_format->decode(record->body, m) &&
               is_runnable(h, m);
    stored_manifest s;
    __builtin_memcpy(&s, record->body, sizeof s);
    if (s.setting_count > setting_count(learner) || s.flags & ~(FLAG_SEEDED | FLAG_ONE_WORKER) ||
        s.names_crc != names_crc(learner, s.setting_count))
        return false;
    m->options = s.options;
    m->dataset = (hil_dataset_label){.length = s.dataset_bytes, .shape = {s.shape[0], s.shape[1]}};
    __builtin_memcpy(m->dataset.sha256, s.sha256, sizeof s.sha256);
    m->settings.seed = s.seed;
    m->settings.steps = s.steps;
    m->settings.workers = s.flags & FLAG_ONE_WORKER ? 1 : HIL_WORKERS;
    for (uint32_t i = 0; i < s.setting_count; i++)
        m->settings.own[hil_setting_index(&learner->settings[i])] = s.settings[i];
    m->first_heldout = s.first_heldout;
    m->seeded = s.flags & FLAG_SEEDED;
    __builtin_memcpy(m->init_hash, s.init_hash, sizeof s.init_hash);
    __builtin_memcpy(m->slots, s.slots, sizeof s.slots);
    m->more_slots = s.more_slots;
    m->checkpoint_estimate_us = s.checkpoint_estimate_us;
    /* A model whose size has changed would see its own checkpoints as damaged, and revoke them. */
    return is_runnable(h, m) && s.state_bytes == state_bytes(h, m);
}

static bool any_checkpoint(const hil_t *h) {
    hil_checkpoint unused;
    for (uint32_t block = 1; block < h->identity.store_bytes / HIL_FLASH_BLOCK; block++)
        if (hil_slot_read_record(h, block * HIL_FLASH_BLOCK, &unused) == HIL_RECORD_VALID)
            return true;
    return false;
}

/* With no valid manifest, returns whether a damaged job is here. It is not one if `store` was cut
 * before the second copy, if a cut `discard` left its mark, or if the data is another program's. */
static bool job_was_here(const hil_t *h) {
    _Alignas(4) uint8_t copies[COPIES][HIL_NOR_RECORD_BYTES];
    if (hil_nor_has_mark(h, HIL_STORE_DISCARDED_AT) ||
        !h->platform.flash_read(HIL_STORE_MANIFEST_AT, copies, sizeof copies))
        return false;
    bool blank = true;
    for (unsigned i = 0; i < HIL_NOR_RECORD_BYTES; i++) blank &= copies[1][i] == 0xff;
    return !blank && (__builtin_memcmp(copies[0], MAGIC, 4) == 0 ||
                      __builtin_memcmp(copies[1], MAGIC, 4) == 0 || any_checkpoint(h));
}

typedef bool decoder(hil_t *h, const hil_record *record, hil_manifest *m);

static hil_record_state read_copies(hil_t *h, decoder *can_run, hil_manifest *manifest) {
    if (h->identity.store_bytes == 0) return HIL_RECORD_ABSENT;
    hil_record_state best = HIL_RECORD_ABSENT;
    for (unsigned copy = 0; copy < COPIES; copy++) {
        hil_record record;
        hil_record_state state = hil_record_read(h, copy_at(copy), MAGIC, VERSION, &record);
        if (state == HIL_RECORD_UNKNOWN_VERSION ||
            (state == HIL_RECORD_VALID && !(can_run && can_run(h, &record, manifest))))
            return HIL_RECORD_UNKNOWN_VERSION;
        if (state != HIL_RECORD_ABSENT && best != HIL_RECORD_VALID) best = state;
    }
    return best == HIL_RECORD_ABSENT && job_was_here(h) ? HIL_RECORD_DAMAGED : best;
}

hil_record_state hil_manifest_read(hil_t *h, hil_manifest *manifest) {
    return read_copies(h, decode, manifest);
}

hil_record_state hil_manifest_find(hil_t *h) { return read_copies(h, NULL, NULL); }

bool hil_manifest_write(hil_t *h, const hil_manifest *manifest) {
    hil_record record = encode(h, manifest);
    for (unsigned copy = 0; copy < COPIES; copy++)
        if (!hil_record_write(h, copy_at(copy), MAGIC, &record)) return false;
    return true;
}

bool hil_manifest_erase(hil_t *h) {
    if (h->identity.store_bytes == 0) return true;
    if (!hil_nor_set_mark(h, HIL_STORE_DISCARDED_AT)) return false;
    /* Invalidate the records first: a cut erase could leave one but erase the marks beside it. */
    for (unsigned copy = 0; copy < COPIES; copy++)
        if (!hil_nor_set_mark(h, copy_at(copy))) return false;
    return hil_nor_erase(h, HIL_STORE_MANIFEST_AT, HIL_FLASH_SECTOR);
}
