#include "hil/store/stored_dataset.h"

#include "hil/digest/crc32.h"
#include "hil/run/dataset.h"
#include "hil/store/nor.h"
#include "hil/store/places.h"

static bool write_whole(hil_t *h) {
    return hil_nor_write(h, HIL_STORE_DATASET_AT, h->dataset.bytes, h->dataset.label.length);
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
    if (m->dataset.length == 0) return HIL_OK;
    if (hil_dataset_is_loaded(h, &m->dataset)) {
        if (!h->store.dataset_damaged) return HIL_OK;
        bool erased = hil_nor_erase(h, HIL_STORE_DATASET_AT, m->slots[0] - HIL_STORE_DATASET_AT);
        return erased && write_whole(h) ? HIL_OK : HIL_FLASH;
    }
    hil_result result = hil_dataset_begin(h, &m->dataset);
    if (result != HIL_OK) return result;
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
