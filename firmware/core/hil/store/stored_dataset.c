#include "hil/store/stored_dataset.h"

#include "hil/digest/crc32.h"
#include "hil/run/dataset.h"
#include "hil/scalar.h"
#include "hil/store/job.h"
#include "hil/store/nor.h"
#include "hil/store/places.h"

static uint32_t end_of(const hil_dataset_label *label) {
    uint64_t sectors = hil_divide_up(label->length, HIL_FLASH_SECTOR);
    return HIL_STORE_DATASET_AT + (uint32_t)sectors * HIL_FLASH_SECTOR;
}

static hil_result open_in_flash(hil_t *h, const hil_dataset_label *label) {
    hil_dataset_begin_in_flash(h, label, label->length);
    return hil_dataset_commit(h);
}

hil_result hil_stored_dataset_receive(hil_t *h, const hil_dataset_label *label) {
    if (open_in_flash(h, label) == HIL_OK) return HIL_OK;
    bool repairs = h->store.found == HIL_RECORD_VALID &&
                   __builtin_memcmp(label, &h->store.manifest.dataset, sizeof *label) == 0;
    if (!repairs && hil_store_is_guarded(h)) return HIL_GUARDED;
    hil_result result = repairs ? HIL_OK : hil_store_discard(h);
    if (result != HIL_OK) return result;
    if (!hil_nor_erase(h, HIL_STORE_DATASET_AT, end_of(label) - HIL_STORE_DATASET_AT))
        return HIL_FLASH;
    hil_dataset_begin_in_flash(h, label, 0);
    return HIL_OK;
}

bool hil_stored_dataset_erase_around(hil_t *h, uint32_t end) {
    if (h->dataset.in_flash && !h->model.job.data) hil_dataset_drop(h);
    if (!h->dataset.in_flash) return hil_nor_erase(h, 0, end);
    uint32_t after = end_of(&h->dataset.label);
    return hil_nor_erase(h, 0, HIL_STORE_DATASET_AT) && hil_nor_erase(h, after, end - after);
}

static bool write_whole(hil_t *h) {
    const hil_dataset *d = &h->dataset;
    return d->in_flash || hil_nor_write(h, HIL_STORE_DATASET_AT, d->bytes, d->label.length);
}

bool hil_stored_dataset_write(hil_t *h) {
    /* The dataset in memory may be an earlier job's. */
    if (h->learner.predict && !h->model.job.data) return true;
    uint32_t length = h->model.plan.header_bytes,
             crc = hil_crc32_extend(0, h->dataset.bytes, length);
    return write_whole(h) && hil_nor_write(h, HIL_STORE_HEADER_AT, h->dataset.bytes, length) &&
           hil_nor_write(h, HIL_STORE_HEADER_CRC_AT, &crc, sizeof crc);
}

hil_result hil_stored_dataset_load(hil_t *h) {
    const hil_manifest *m = &h->store.manifest;
    /* Another job's dataset may have been found in flash that this job is about to write. */
    if (h->dataset.in_flash && !hil_dataset_is_loaded(h, &m->dataset)) hil_dataset_drop(h);
    if (m->dataset.length == 0) return HIL_OK;
    if (hil_dataset_is_loaded(h, &m->dataset)) {
        if (!h->store.dataset_damaged || h->dataset.in_flash) return HIL_OK;
        bool erased = hil_nor_erase(h, HIL_STORE_DATASET_AT, m->slots[0] - HIL_STORE_DATASET_AT);
        return erased && write_whole(h) ? HIL_OK : HIL_FLASH;
    }
    bool in_flash = hil_dataset_belongs_in_flash(h, &m->dataset);
    hil_result result =
        in_flash ? open_in_flash(h, &m->dataset) : hil_dataset_begin(h, &m->dataset);
    if (in_flash || result != HIL_OK) return result == HIL_BAD_DATASET ? HIL_CORRUPT : result;
    bool read = hil_nor_read(h, HIL_STORE_DATASET_AT, h->dataset.bytes, m->dataset.length);
    h->dataset.received_bytes = read ? m->dataset.length : 0;
    if (hil_dataset_commit(h) == HIL_OK) return HIL_OK;
    return read ? HIL_CORRUPT : HIL_FLASH;
}

hil_result hil_stored_dataset_header(const hil_t *h, void *header) {
    uint32_t length = h->model.plan.header_bytes, crc;
    if (h->platform.flash_read(HIL_STORE_HEADER_CRC_AT, &crc, sizeof crc) &&
        h->platform.flash_read(HIL_STORE_HEADER_AT, header, length) &&
        hil_crc32_extend(0, header, length) == crc)
        return HIL_OK;
    return h->platform.flash_read(HIL_STORE_DATASET_AT, header, length) ? HIL_CORRUPT : HIL_FLASH;
}
