#include "loop.h"

/* These estimates only balance the workers, and change no result. */
#define COPY_BYTES_PER_CYCLE 8u

/* Longer rounds need fewer hand-overs. But worker 1 waits while the first round is loaded, and
 * while the last is stored. */
#define ROUND_BYTES 4096u
/* So a long loop has longer rounds, up to a size at which the cache still holds two. */
#define LONG_ROUND_BYTES 12288u
#define LONG_LOOP_ROUNDS 16u

typedef struct {
    nn_thread_pool *pool;
    const nn_loop *loop;
    uint32_t arrays;                    /* one more than the index of the last array */
    uint32_t external;                  /* a bit for each array that lies in PSRAM */
    bool shares_psram;                  /* whether all items share one of those */
    uint32_t item_bytes;                /* an item's bytes in PSRAM */
    uint32_t load_cycles, store_cycles; /* what it costs to copy one item in, and out */

    uint32_t prefetch_rows; /* 0 for warming that would be wasted */

    uint32_t cut;         /* Worker 0 has the items before this, and worker 1 the rest. */
    uint32_t round_items; /* Worker 1 takes this many in a round. */
    uint32_t copy_bytes;  /* the size of one round's copy */
    bool overlaps;        /* whether the staging buffer has room for two copies */

    uint32_t round;
    nn_span own, prefetched; /* worker 0's items in this round, and its rows of the prefetch */
    nn_view in_place[NN_LOOP_ARRAYS];
} schedule;

static bool is_external(const schedule *s, uint32_t array) { return s->external >> array & 1; }

static uint32_t bus_cycles(uint32_t bytes, uint32_t stride) {
    return (bytes == stride ? bytes : bytes + NN_CACHE_LINE_BYTES / 2) * NN_LINE_CYCLES /
           NN_CACHE_LINE_BYTES;
}

static void survey_arrays(schedule *s) {
    for (uint32_t i = 0; i < NN_LOOP_ARRAYS; i++) {
        const nn_array *a = &s->loop->arrays[i];
        s->in_place[i] = (nn_view){(uintptr_t)a->at, a->stride};
        if (!a->at) continue;
        s->arrays = i + 1;
        if (!nn_in_psram(s->pool, a->at)) continue;
        s->external |= 1u << i;
        s->shares_psram |= a->stride == 0;
        s->item_bytes += a->bytes;
        uint32_t bus = bus_cycles(a->bytes, a->stride), copy = a->bytes / COPY_BYTES_PER_CYCLE;
        /* A write fills its line too. The write-back is paid for by the fill that evicts it. */
        if (a->access & NN_WRITE) bus *= 2;
        if (a->access & NN_READ) s->load_cycles += bus + copy;
        if (a->access & NN_WRITE) s->store_cycles += (a->access & NN_READ ? 0 : bus) + copy;
    }
    const nn_transfer *t = &s->loop->prefetch;
    if (t->to || (!s->external && nn_in_psram(s->pool, t->from))) s->prefetch_rows = t->rows;
}

/* Sizes worker 1's rounds. Returns false if the staging buffer is too small for any. */
static bool size_rounds(schedule *s, uint32_t multiple) {
    uint32_t padding = 16 * (uint32_t)__builtin_popcount(s->external);
    uint32_t room = s->loop->staging.bytes, least = multiple * s->item_bytes;
    if (s->shares_psram || least + padding > room) return false;
    s->overlaps = 2 * (least + padding) <= room;
    uint32_t wanted = nn_min(s->loop->items / LONG_LOOP_ROUNDS * s->item_bytes, LONG_ROUND_BYTES);
    uint32_t bytes = s->overlaps ? nn_min(room / 2 - padding, nn_max(wanted, ROUND_BYTES)) : 0;
    s->round_items = multiple * nn_max(bytes / least, 1);
    s->copy_bytes = (s->round_items * s->item_bytes + padding) / 16 * 16;
    return true;
}

static uint32_t prefetch_cycles(const schedule *s) {
    const nn_transfer *t = &s->loop->prefetch;
    uint32_t bus = nn_in_psram(s->pool, t->to) ? 2 * bus_cycles(t->bytes, t->to_stride)
                                               : bus_cycles(t->bytes, t->from_stride);
    if (!t->to) bus += bus / 2; /* Warming usually evicts lines that were written. */
    return s->prefetch_rows * (bus + t->bytes / COPY_BYTES_PER_CYCLE);
}

/* Worker 0 makes all the transfers, so it gets fewer items, such that both finish together. */
static uint32_t balanced_cut(const schedule *s, uint32_t multiple) {
    const nn_loop *loop = s->loop;
    uint32_t n = loop->items, half = nn_min(nn_round_up((n + 1) / 2, multiple), n);
    if (loop->in_halves || (s->external && !s->overlaps)) return half;
    float copying = (float)(s->load_cycles + s->store_cycles);
    float overlapped = (float)(n - nn_min(s->external ? s->round_items : 0, n)) * copying +
                       (float)prefetch_cycles(s);
    float own = ((float)n - overlapped / (float)nn_max(loop->item_cycles, 1)) / 2;
    uint32_t cut = own > 0 ? (uint32_t)(own + (float)multiple / 2) / multiple * multiple : 0;
    return nn_min(cut, half);
}

/* Returns worker 1's items in a round. There are none before the first round or after the last. */
static nn_span round_items(const schedule *s, uint32_t round) {
    uint32_t first = s->cut + round * s->round_items, n = s->loop->items;
    if (round == UINT32_MAX || first >= n) return (nn_span){n, 0};
    return (nn_span){first, nn_min(s->round_items, n - first)};
}

static uint8_t *round_copy(const schedule *s, uint32_t round) {
    return (uint8_t *)s->loop->staging.at + (s->overlaps ? round % 2 : 0) * s->copy_bytes;
}

static uint32_t copied_bytes(const schedule *s, const nn_array *a) {
    return nn_round_up(s->round_items * a->bytes, 16);
}

/* With NN_READ this loads a round's copy from PSRAM, and with NN_WRITE it stores the copy there. */
static void transfer(const schedule *s, uint32_t round, nn_access direction) {
    nn_span items = round_items(s, round);
    uint8_t *copy = round_copy(s, round);
    for (uint32_t i = 0; items.count > 0 && s->external >> i; i++) {
        const nn_array *a = &s->loop->arrays[i];
        if (!is_external(s, i)) continue;
        void *original = nn_item(&s->in_place[i], items.first);
        nn_transfer in = {copy, original, a->bytes, a->stride, items.count, a->bytes};
        nn_transfer out = {original, copy, a->stride, a->bytes, items.count, a->bytes};
        if (a->access & direction) nn_pool_copy(s->pool, direction == NN_READ ? &in : &out);
        copy += copied_bytes(s, a);
    }
}

static void work_on_copy(nn_worker *w, const schedule *s) {
    nn_span items = round_items(s, s->round);
    uintptr_t copy = (uintptr_t)round_copy(s, s->round);
    nn_view views[NN_LOOP_ARRAYS];
    for (uint32_t i = 0; i < s->arrays; i++) {
        const nn_array *a = &s->loop->arrays[i];
        views[i] = s->in_place[i];
        if (!is_external(s, i)) continue;
        views[i] = (nn_view){copy - (uintptr_t)items.first * a->bytes, a->bytes};
        copy += copied_bytes(s, a);
    }
    nn_tally(w->id, NN_TALLY_CYCLES, (uint64_t)items.count * s->loop->item_cycles);
    s->loop->work(w, s->loop->operands, items, views);
}

static void work_in_place(nn_worker *w, const schedule *s, nn_span items) {
    nn_tally(w->id, NN_TALLY_CYCLES, (uint64_t)items.count * s->loop->item_cycles);
    if (items.count > 0) s->loop->work(w, s->loop->operands, items, s->in_place);
}

static void prefetch(const schedule *s, nn_span rows) {
    if (rows.count == 0) return;
    nn_transfer part = s->loop->prefetch;
    const uint8_t *from = (const uint8_t *)part.from + rows.first * part.from_stride;
    if (!part.to) {
        for (; rows.count > 0; rows.count--, from += part.from_stride) {
            (void)*(const volatile uint8_t *)from;
            nn_tally(0, NN_TALLY_WARMED, part.from_stride);
        }
        return;
    }
    part.to = (uint8_t *)part.to + rows.first * part.to_stride;
    part.from = from;
    part.rows = rows.count;
    nn_pool_copy(s->pool, &part);
}

static void run_in_place(nn_worker *w, const void *given) {
    const schedule *s = given;
    work_in_place(w, s, w->id ? (nn_span){s->cut, s->loop->items - s->cut} : (nn_span){0, s->cut});
    if (w->id == 0) prefetch(s, (nn_span){0, s->prefetch_rows});
}

static void run_round(nn_worker *w, const void *given) {
    const schedule *s = given;
    if (w->id == 1) {
        work_on_copy(w, s);
        return;
    }
    if (s->overlaps) {
        transfer(s, s->round - 1, NN_WRITE);
        transfer(s, s->round + 1, NN_READ);
    }
    work_in_place(w, s, s->own);
    prefetch(s, s->prefetched);
}

/* This runs while worker 1 is idle: before the first round, after the last, and between rounds
 * whose copying cannot overlap. */
static void exchange_copy(nn_worker *w, const void *given) {
    (void)w;
    const schedule *s = given;
    transfer(s, s->round - 1, NN_WRITE);
    transfer(s, s->round, NN_READ);
}

/* Returns the cycles that worker 0 has left in a round, beside its transfers for worker 1. */
static float spare_cycles(const schedule *s, uint32_t round) {
    float spare = (float)round_items(s, round).count * (float)s->loop->item_cycles;
    if (s->overlaps && !s->loop->in_halves)
        spare -= (float)(round_items(s, round - 1).count * s->store_cycles +
                         round_items(s, round + 1).count * s->load_cycles);
    return spare > 1 ? spare : 1;
}

/* Returns the span that follows `done`, and ends at a fraction of the total. */
static nn_span next_part(nn_span done, uint32_t total, float fraction) {
    uint32_t end = fraction < 1 ? (uint32_t)(fraction * (float)total + 0.5f) : total;
    return (nn_span){nn_end_of(done), end - nn_end_of(done)};
}

/* Worker 0 spreads its own work over the rounds, in proportion to its spare time in each. */
static void run_rounds(schedule *s) {
    uint32_t rounds = (s->loop->items - s->cut + s->round_items - 1) / s->round_items;
    float all_spare = 0, spent = 0;
    for (uint32_t round = 0; round < rounds; round++) all_spare += spare_cycles(s, round);
    for (float per_cycle = 1 / all_spare; s->round < rounds; s->round++) {
        if (s->round == 0 || !s->overlaps) nn_pool_run_once(s->pool, exchange_copy, s);
        spent += spare_cycles(s, s->round);
        float fraction = s->round + 1 < rounds ? spent * per_cycle : 1;
        s->own = next_part(s->own, s->cut, fraction);
        s->prefetched = next_part(s->prefetched, s->prefetch_rows, fraction);
        nn_pool_run(s->pool, run_round, s);
    }
    nn_pool_run_once(s->pool, exchange_copy, s);
}

void nn_loop_run(nn_thread_pool *pool, const nn_loop *loop) {
    schedule s = {.pool = pool, .loop = loop};
    uint32_t multiple = nn_max(loop->multiple, 1);
    survey_arrays(&s);
    bool staged = s.external && size_rounds(&s, multiple);
    s.cut = balanced_cut(&s, multiple);
    if (!s.external) {
        nn_pool_run(pool, run_in_place, &s);
    } else if (!staged || s.cut == loop->items || !nn_pool_has_two_cores(pool)) {
        nn_pool_run_in_turn(pool, run_in_place, &s);
    } else {
        run_rounds(&s);
    }
}
