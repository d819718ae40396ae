#include "hil/run/dataset.h"

#include "hil/digest/sha256.h"
#include "hil/run/memory.h"
#include "hil/scalar.h"

#define PIECE_BYTES 4096u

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

static void drop(hil_t *h) {
    h->platform.free(h->dataset.bytes);
    h->dataset = (hil_dataset){0};
}

bool hil_dataset_is_loaded(const hil_t *h, const hil_dataset_label *label) {
    return h->dataset.ready && __builtin_memcmp(label, &h->dataset.label, sizeof *label) == 0;
}

hil_result hil_dataset_begin(hil_t *h, const hil_dataset_label *label) {
    drop(h);
    hil_heap heap = hil_large_heap(h);
    uint32_t free_before = h->platform.heap_stats(heap).free_bytes;
    h->dataset.bytes = hil_memory_take_large(h, label->length);
    if (!h->dataset.bytes) return HIL_NO_MEMORY;
    h->dataset.label = *label;
    h->dataset.heap_bytes = free_before - h->platform.heap_stats(heap).free_bytes;
    return HIL_OK;
}

void hil_dataset_append(hil_t *h, const void *bytes, uint32_t length) {
    __builtin_memcpy(h->dataset.bytes + h->dataset.received_bytes, bytes, length);
    h->dataset.received_bytes += length;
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
    if (!h->dataset.bytes) return HIL_NO_DATASET;
    h->dataset.ready = h->dataset.ready || matches_label(h);
    if (h->dataset.ready) return HIL_OK;
    drop(h);
    return HIL_BAD_DATASET;
}
