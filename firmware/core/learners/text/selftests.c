/* These self-tests compare two runs bit for bit. */
#include "selftests.h"

#include "passes.h"

#define VOCAB 13u
#define CONTEXT 11u
#define BATCH 2u
#define CORPUS_TOKENS (10 * (CONTEXT + 1))
#define SCHEDULE_STEPS 4u
#define RATE 0.05f
#define PIECE_BYTES 32u

/* This model is odd in every size, and has more than one tile of hidden units. It is tried in each
 * precision. */
#define ODD .vocab = VOCAB, .context = CONTEXT, .width = 27, .ffn = 53, .batch = BATCH
static const engine_config models[] = {{ODD}, {ODD, .compact = true}, {ODD, .recipe = RECIPE_BEST}};

/* A race between the workers shows only by luck, but running their partitions in the other order
 * always shows it. So one engine takes a step in each of these ways, and one on both cores. */
static const nn_partition_order orders[] = {NN_PARTITIONS_REVERSED, NN_PARTITIONS_IN_ORDER};
#define COMPARED_STEPS (sizeof orders / sizeof *orders)

const char *text_engine_boot(const nn_platform *platform) { return nn_kernels_boot(platform); }

static void draw_tokens(uint8_t *tokens, uint32_t count, uint32_t seed, selftest_kind kind) {
    uint32_t key = nn_draw_key(seed, NN_STREAM_SELFTESTS, kind);
    for (uint32_t i = 0; i < count; i++) tokens[i] = (uint8_t)(nn_draw(key, i) % VOCAB);
}

static bool logits_changed(const engine *e, nn_real before[][VOCAB], uint32_t t) {
    return __builtin_memcmp(nn_row_of(e->work.logits, t), before[t], sizeof before[t]) != 0;
}

/* Changes each token in turn. No earlier logit may change; and some of each later position's must,
 * or a model that saw nothing would pass. It is not inlined, to keep the other tests' stack small.
 */
__attribute__((noinline)) static nn_selftest_result selftest_causality(const nn_platform *platform,
                                                                       uint32_t seed) {
    engine *e = text_engine_create(platform, models);
    if (!e) return nn_selftest_no_memory();
    uint8_t tokens[CONTEXT];
    nn_real before[CONTEXT][VOCAB];
    draw_tokens(tokens, CONTEXT, seed, SELFTEST_CAUSALITY);
    sequence s = {.tokens = tokens};
    text_engine_seed(e, seed,
                     ENGINE_FRESH); /* Attention is then nearly flat, so no weight rounds to 0. */
    text_pass_forward(e, &s);
    for (uint32_t t = 0; t < CONTEXT; t++)
        __builtin_memcpy(before[t], nn_row_of(e->work.logits, t), sizeof before[t]);

    nn_selftest_result result = nn_selftest_begin(0);
    for (uint32_t changed = 0; changed < CONTEXT; changed++) {
        uint8_t original = tokens[changed];
        tokens[changed] = (uint8_t)((original + 1u) % VOCAB);
        text_pass_forward(e, &s);
        tokens[changed] = original;
        for (uint32_t t = 0; t < CONTEXT; t++)
            nn_selftest_note(&result, logits_changed(e, before, t) == (t < changed),
                             t < changed ? "earlier" : "later");
    }
    text_engine_destroy(e);
    return nn_selftest_end(result);
}

static bool bytes_differ(const engine *a, const engine *b, engine_array array, nn_span bytes) {
    for (uint32_t at = bytes.first; at < nn_end_of(bytes); at += PIECE_BYTES) {
        _Alignas(4) uint8_t ours[PIECE_BYTES], theirs[PIECE_BYTES];
        uint32_t length = nn_min(PIECE_BYTES, nn_end_of(bytes) - at);
        text_engine_read(a, array, at, ours, length);
        text_engine_read(b, array, at, theirs, length);
        if (__builtin_memcmp(ours, theirs, length)) return true;
    }
    return false;
}

/* This is not inlined, so that its buffers are off the stack while the engines train. */
__attribute__((noinline)) static void compare_states(nn_selftest_result *result, const engine *a,
                                                     const engine *b, bool should_differ) {
    nn_span bytes[ENGINE_ARRAYS] = {0};
    for (uint32_t number = 0; number < tensor_count(&a->config); number++) {
        tensor_spec spec = text_tensor_spec_of(&a->config, number);
        for (engine_array array = 0; array < ENGINE_ARRAYS; array++) {
            bytes[array] =
                (nn_span){nn_end_of(bytes[array]), text_stored_bytes(&a->config, spec, array)};
            nn_selftest_note(result, bytes_differ(a, b, array, bytes[array]) != should_differ,
                             should_differ ? "control" : text_role_name(spec.role));
        }
    }
    nn_selftest_note(result, !text_engine_guards_intact(a), "guards");
    nn_selftest_note(result, !text_engine_guards_intact(b), "guards");
}

static bool compare_workers(nn_selftest_result *result, const nn_platform *platform, uint32_t seed,
                            const engine_config *config) {
    uint8_t tokens[CORPUS_TOKENS];
    draw_tokens(tokens, sizeof tokens, seed, SELFTEST_WORKERS);
    engine_corpus corpus = {tokens, sizeof tokens};
    engine_recipe recipe = {.seed = seed, .batch = BATCH, .steps = SCHEDULE_STEPS, .lr = RATE};
    engine *two = text_engine_create(platform, config), *one = text_engine_create(platform, config);
    bool fitted = one && two;
    if (fitted) {
        text_engine_seed(one, seed, ENGINE_PERTURBED);
        text_engine_seed(two, seed, ENGINE_PERTURBED);
        for (uint32_t step = 0; step < COMPARED_STEPS; step++) {
            one->pool.order = orders[step];
            float alone = text_engine_step(one, &recipe, &corpus, step);
            nn_selftest_note(result, alone != text_engine_step(two, &recipe, &corpus, step),
                             "loss");
        }
        compare_states(result, one, two, false);
        /* A comparison that saw nothing would pass, so it must see one more step in every tensor.
         */
        text_engine_step(one, &recipe, &corpus, COMPARED_STEPS);
        compare_states(result, one, two, true);
    }
    text_engine_destroy(one);
    text_engine_destroy(two);
    return fitted;
}

static nn_selftest_result selftest_workers(const nn_platform *platform, uint32_t seed) {
    nn_selftest_result result = nn_selftest_begin(0);
    for (unsigned i = 0; i < sizeof models / sizeof *models; i++)
        if (!compare_workers(&result, platform, seed, &models[i])) return nn_selftest_no_memory();
    return nn_selftest_end(result);
}

nn_selftest_result text_engine_selftest(const nn_platform *platform, selftest_kind kind,
                                        uint32_t seed, nn_selftest_checksums *checksums) {
    switch (kind) {
    case SELFTEST_GRADCHECK:
        return text_selftest_gradients(platform, seed, checksums);
    case SELFTEST_KERNELS:
        return nn_selftest_kernels(platform, seed, checksums);
    case SELFTEST_CAUSALITY:
        return selftest_causality(platform, seed);
    default:
        return selftest_workers(platform, seed);
    }
}
