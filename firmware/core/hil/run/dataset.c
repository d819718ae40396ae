#include "hil/run/dataset.h"

#include "hil/digest/sha256.h"
#include "hil/run/memory.h"
#include "hil/run/settings.h"
#include "hil/scalar.h"
#include "hil/store/nor.h"
#include "hil/store/places.h"

#define PIECE_BYTES 4096u
#define SPARE_BYTES (16u << 10) /* of internal RAM, beside a model and its dataset */

bool hil_dataset_suits(const hil_job *job) {
    const hil_learner *learner = &job->hil->learner;
    const hil_dataset_label *d = &job->dataset;
    /* A model that is deployed to be taught needs no dataset. */
    if (learner->predict && !d->length && !d->shape[0] && !d->shape[1]) return true;
    bool examples_fit = d->length == (uint64_t)d->shape[0] * learner->example_bytes &&
                        d->shape[1] > 0 && d->shape[1] < d->shape[0];
    return (!learner->example_bytes || examples_fit) &&
           (!learner->accepts || learner->accepts(job));
}

void hil_dataset_drop(hil_t *h) {
    if (!h->dataset.in_flash) h->platform.free(h->dataset.bytes);
    h->dataset = (hil_dataset){0};
}

bool hil_dataset_is_loaded(const hil_t *h, const hil_dataset_label *label) {
    return h->dataset.ready && __builtin_memcmp(label, &h->dataset.label, sizeof *label) == 0;
}

hil_result hil_dataset_begin(hil_t *h, const hil_dataset_label *label) {
    hil_dataset_drop(h);
    hil_heap heap = hil_large_heap(h);
    uint32_t free_before = h->platform.heap_stats(heap).free_bytes;
    h->dataset.bytes = hil_memory_take_large(h, label->length);
    if (!h->dataset.bytes) return HIL_NO_MEMORY;
    h->dataset.label = *label;
    h->dataset.heap_bytes = free_before - h->platform.heap_stats(heap).free_bytes;
    return HIL_OK;
}

/* The dataset arrives before the settings, so this leaves room for the model of the defaults. */
bool hil_dataset_belongs_in_flash(hil_t *h, const hil_dataset_label *label) {
    hil_dataset_drop(h);
    if (hil_large_heap(h) == HIL_PSRAM || !h->learner.example_bytes || !h->platform.flash_map ||
        (uint64_t)HIL_STORE_DATASET_AT + label->length > h->identity.store_bytes)
        return false;
    hil_settings settings = hil_settings_default(h);
    if (h->learner.resolve) h->learner.resolve(settings.own);
    hil_job job = hil_job_of(h, &settings, label);
    if (!hil_dataset_suits(&job)) return false;
    uint64_t model_bytes = h->learner.plan(&job).heap_bytes[HIL_INTERNAL];
    return model_bytes + label->length + SPARE_BYTES > hil_memory_internal_room(h);
}

void hil_dataset_begin_in_flash(hil_t *h, const hil_dataset_label *label, uint32_t written_bytes) {
    h->dataset = (hil_dataset){.label = *label, .received_bytes = written_bytes, .in_flash = true};
}

hil_result hil_dataset_append(hil_t *h, const void *bytes, uint32_t length) {
    hil_dataset *d = &h->dataset;
    if (!d->in_flash)
        __builtin_memcpy(d->bytes + d->received_bytes, bytes, length);
    else if (!hil_nor_write(h, HIL_STORE_DATASET_AT + d->received_bytes, bytes, length))
        return HIL_FLASH;
    d->received_bytes += length;
    return HIL_OK;
}

bool hil_dataset_holds(const hil_t *h, uint32_t offset, const void *bytes, uint32_t length) {
    const hil_dataset *d = &h->dataset;
    if (offset >= d->received_bytes || length > d->received_bytes - offset) return false;
    if (!d->in_flash) return __builtin_memcmp(d->bytes + offset, bytes, length) == 0;
    _Alignas(4) uint8_t held[512];
    return length <= sizeof held &&
           h->platform.flash_read(HIL_STORE_DATASET_AT + offset, held, length) &&
           __builtin_memcmp(held, bytes, length) == 0;
}

const uint8_t *hil_dataset_map_beside(hil_t *h, uint32_t offset, uint32_t length) {
    hil_dataset *d = &h->dataset;
    if (!d->in_flash || !d->ready) return h->platform.flash_map(offset, length);
    uint32_t before = offset - HIL_STORE_DATASET_AT;
    d->bytes = (uint8_t *)h->platform.flash_map(HIL_STORE_DATASET_AT, before + length);
    if (h->model.job.data) h->model.job.data = d->bytes;
    d->ready = d->bytes != NULL;
    return d->ready ? d->bytes + before : NULL;
}

static bool matches_label(hil_t *h) {
    const hil_dataset *d = &h->dataset;
    if (d->received_bytes != d->label.length) return false;
    hil_sha256 hash;
    hil_sha256_begin(&hash);
    for (uint32_t at = 0; at < d->label.length; at += PIECE_BYTES) {
        hil_sha256_add(&hash, d->bytes + at, hil_min(PIECE_BYTES, d->label.length - at));
        hil_yield(h);
    }
    uint8_t digest[HIL_SHA256_BYTES];
    hil_sha256_end(&hash, digest);
    return __builtin_memcmp(digest, d->label.sha256, sizeof digest) == 0 &&
           (!h->learner.validate || h->learner.validate(h, &d->label, d->bytes));
}

hil_result hil_dataset_commit(hil_t *h) {
    hil_dataset *d = &h->dataset;
    if (d->label.length == 0) return HIL_NO_DATASET;
    if (d->in_flash && !d->ready) {
        h->teaching.examples.mapped = NULL; /* This replaces the one mapping. */
        d->bytes = (uint8_t *)h->platform.flash_map(HIL_STORE_DATASET_AT, d->label.length);
    }
    hil_result result = !d->bytes ? HIL_FLASH : HIL_BAD_DATASET;
    d->ready = d->ready || (d->bytes && matches_label(h));
    if (d->ready) return HIL_OK;
    hil_dataset_drop(h);
    return result;
}
