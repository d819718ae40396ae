/* A self-test that uses PSRAM from both cores in the two ways that the rule of nn/platform.h
 * allows, with far more data than the cache holds. Erratum CACHE-126 would show as wrong words. */
#include "hil/commands/commands.h"

#define WORDS 32768u /* four times the data cache */
#define MAX_ROUNDS 256u
#define MAX_MS 1000u

typedef struct {
    volatile uint32_t *words;
    uint32_t round; /* Word i holds pattern(i, round). */
    uint32_t wrong[HIL_WORKERS];
    /* Each worker's checksum of what it has read, and in what order. This is in internal RAM. */
    volatile uint32_t checksums[HIL_WORKERS];
} psram_test;

static uint32_t pattern(uint32_t index, uint32_t round) {
    return (index + round * WORDS + 1) * 0x9e3779b1u;
}

/* Worker 0 rewrites PSRAM, so that each new line evicts a changed one, while worker 1 keeps
 * internal RAM busy. */
static void rewrite(void *argument, unsigned worker) {
    psram_test *t = argument;
    if (worker == 1) {
        for (uint32_t i = 0; i < 4 * WORDS; i++) t->checksums[1]++;
        return;
    }
    for (uint32_t i = 0; i < WORDS; i++) {
        t->wrong[0] += t->words[i] != pattern(i, t->round - 1);
        t->words[i] = pattern(i, t->round);
    }
}

/* Both workers read all of it. In odd rounds they share lines, and in even ones they do not. */
static void read_back(void *argument, unsigned worker) {
    psram_test *t = argument;
    uint32_t first = worker == 1 && t->round % 2 == 0 ? WORDS / 2 : 0;
    uint32_t wrong = 0, checksum = 0;
    for (uint32_t done = 0; done < WORDS; done++) {
        uint32_t i = (first + done) % WORDS, word = t->words[i];
        wrong += word != pattern(i, t->round);
        checksum += word >> 8 ^ done;
    }
    t->wrong[worker] += wrong;
    t->checksums[worker] += checksum;
}

static hil_result test_psram(hil_t *h, hil_request *r) {
    const hil_platform *p = &h->platform;
    uint32_t rounds = hil_arg_uint(r, "rounds", 1, MAX_ROUNDS, MAX_ROUNDS);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    uint32_t *words = p->alloc(HIL_PSRAM, WORDS * sizeof *words);
    if (!words) {
        h->memory.shortage = (hil_shortage){HIL_PSRAM, WORDS * sizeof *words,
                                            p->heap_stats(HIL_PSRAM).largest_block_bytes};
        return HIL_NO_MEMORY;
    }
    psram_test t = {.words = words};
    for (uint32_t i = 0; i < WORDS; i++) words[i] = pattern(i, 0);
    uint32_t start_ms = p->uptime_ms();
    do {
        t.round++;
        p->parallel(rewrite, &t);
        p->flush_psram();
        p->parallel(read_back, &t);
        hil_yield(h);
    } while (t.round < rounds && p->uptime_ms() - start_ms < MAX_MS);
    p->free(words);
    hil_put_uint(h, "rounds", t.round);
    hil_put_uint(h, "words", (uint64_t)3 * WORDS * t.round);
    hil_put_uint(h, "wrong", (uint64_t)t.wrong[0] + t.wrong[1]);
    hil_put_uint(h, "checksum", t.checksums[0] + t.checksums[1]);
    return HIL_OK;
}

const hil_command hil_psram_commands[] = {{"psram_test", test_psram, HIL_WHEN_STOPPED}, {0}};
