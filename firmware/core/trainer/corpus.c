#include "trainer/corpus.h"

#include "protocol/link.h"
#include "scalar.h"
#include "trainer/memory.h"

#define PIECE_BYTES 4096u

corpus_state corpus;

void corpus_boot(void) { corpus = (corpus_state){0}; }

static void drop(void) {
    port_free(corpus.blob);
    corpus_boot();
}

bool corpus_is_loaded(const corpus_label *label) {
    return corpus.ready && __builtin_memcmp(label, &corpus.label, sizeof *label) == 0;
}

outcome corpus_begin(const corpus_label *label) {
    drop();
    const uint32_t needed[HEAP_COUNT] = {[HEAP_PSRAM] = corpus_blob_bytes(label)};
    if (!memory_has_room(needed)) return OUTCOME_NO_MEMORY;
    uint32_t free_before = port_heap_measure(HEAP_PSRAM).free_bytes;
    corpus.blob = port_alloc(HEAP_PSRAM, needed[HEAP_PSRAM]);
    if (!corpus.blob) {
        memory_note_refusal(needed);
        return OUTCOME_NO_MEMORY;
    }
    corpus.label = *label;
    corpus.heap_bytes = free_before - port_heap_measure(HEAP_PSRAM).free_bytes;
    return OUTCOME_OK;
}

void corpus_append(const void *bytes, uint32_t length) {
    __builtin_memcpy(corpus.blob + corpus.received_bytes, bytes, length);
    corpus.received_bytes += length;
}

static bool matches_label(void) {
    uint32_t total = corpus_blob_bytes(&corpus.label), vocab = corpus.label.vocab;
    if (corpus.received_bytes != total) return false;
    sha256 hash;
    sha256_begin(&hash);
    for (uint32_t at = 0; at < total; at += PIECE_BYTES) {
        uint32_t length = least(PIECE_BYTES, total - at);
        sha256_add(&hash, corpus.blob + at, length);
        for (uint32_t i = at; i < at + length; i++)
            if (i >= 4 * vocab && corpus.blob[i] >= vocab) return false;
        link_pause();
    }
    uint8_t digest[SHA256_BYTES];
    sha256_end(&hash, digest);
    return __builtin_memcmp(digest, corpus.label.sha256, sizeof digest) == 0;
}

outcome corpus_commit(void) {
    if (!corpus.blob) return OUTCOME_NO_CORPUS;
    corpus.ready = corpus.ready || matches_label();
    if (corpus.ready) return OUTCOME_OK;
    drop();
    return OUTCOME_BAD_CORPUS;
}

engine_corpus corpus_tokens(void) {
    return (engine_corpus){corpus.blob + 4 * corpus.label.vocab, corpus.label.tokens};
}

uint32_t corpus_symbol(uint32_t token) {
    uint32_t code_point;
    __builtin_memcpy(&code_point, corpus.blob + 4 * token, sizeof code_point);
    return code_point;
}
