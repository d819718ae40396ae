#include "cases.h"
#include "learners/text/passes.h"

/* The least and the most of each size, odd edges, several tiles each way, spills, and depth. */
static const engine_config shapes[] = {
    {.vocab = 2, .context = 2, .width = 2, .ffn = 2},
    {.vocab = 3, .context = 3, .width = 5, .ffn = 3},
    {.vocab = 256, .context = 5, .width = 9, .ffn = 300},
    {.vocab = 7, .context = 256, .width = 6, .ffn = 9},
    {.vocab = 31, .context = 33, .width = 33, .ffn = 65},
    {.vocab = 31, .context = 3, .width = 203, .ffn = 33},
    {.vocab = 5, .context = 32, .width = 12, .ffn = 2001},
    {.vocab = 9, .context = 7, .width = 24, .ffn = 35, .layers = 3, .heads = 3, .dropout = 0.1f},
    {.vocab = 9, .context = 5, .width = 15, .ffn = 7, .layers = 2, .heads = 3},
    {.vocab = 3, .context = 9, .width = 6, .ffn = 5, .layers = ENGINE_MAX_LAYERS, .heads = 6},
};

static double distance_by_length(const engine *a, const engine *b, uint32_t id) {
    double distance = 0, length = 1e-6;
    for (uint32_t i = 0; i < nn_tensor_size(&a->tensors[id]); i++) {
        double x = nn_tensor_get(&a->tensors[id], NN_TENSOR_MOMENTUM, i);
        distance += pow(x - nn_tensor_get(&b->tensors[id], NN_TENSOR_MOMENTUM, i), 2);
        length += x * x;
    }
    return sqrt(distance / length);
}

static void check_shape(engine_config config) {
    engine *fast = seeded(config, ENGINE_PERTURBED);
    config.one_worker = true;
    engine *alone = seeded(config, ENGINE_PERTURBED);
    config.plain = true;
    engine *plain = seeded(config, ENGINE_PERTURBED);
    engine_corpus corpus = corpus_for(fast);

    float loss = text_engine_step(fast, &short_run, &corpus, 0);
    CHECK(loss == text_engine_step(alone, &short_run, &corpus, 0) && same_state(fast, alone));
    CHECK(fabsf(loss - text_engine_step(plain, &short_run, &corpus, 0)) < 1e-5f * loss);
    for (uint32_t id = 0; id < tensor_count(&config); id++)
        CHECK(distance_by_length(plain, fast, id) < (config.compact ? 1e-2 : 1e-4));
    CHECK(text_engine_guards_intact(fast) && text_engine_guards_intact(plain));
    text_engine_destroy(fast);
    text_engine_destroy(alone);
    text_engine_destroy(plain);
}

TEST(threads_one_worker_and_plain_kernels_agree_at_any_size) {
    test_threads = true;
    for (size_t i = 0; i < COUNT(shapes); i++) {
        engine_config config = shapes[i];
        check_shape(config);
        config.compact = true;
        check_shape(config);
    }
}

static void check_cached_logits(engine_config config) {
    engine *whole = seeded(config, ENGINE_PERTURBED), *cached = seeded(config, ENGINE_PERTURBED);
    engine_corpus corpus = corpus_for(whole);
    text_engine_step(whole, &short_run, &corpus, 0);
    text_engine_step(cached, &short_run, &corpus, 0);
    text_pass_forward(whole, &(sequence){.tokens = corpus.tokens});
    for (uint32_t count = 1; count <= config.context; count++) {
        nn_real *logits = text_pass_next(cached, corpus.tokens, count, count % 7 ? count - 1 : 0);
        nn_real *expected = nn_row_of(whole->work.logits, count - 1);
        CHECK(memcmp(logits, expected, config.vocab * sizeof *logits) == 0);
    }
    CHECK(text_engine_guards_intact(cached));
    text_engine_destroy(whole);
    text_engine_destroy(cached);
}

TEST(the_key_value_cache_changes_no_bit) {
    for (size_t i = 0; i < COUNT(shapes); i++) {
        engine_config config = shapes[i];
        config.compact = i % 2;
        check_cached_logits(config);
    }
}

static void check_poisoned(bool compact, nn_tensor_array array, uint32_t id, float poison) {
    engine_config config = tiny;
    config.compact = compact;
    engine *e = seeded(config, ENGINE_PERTURBED);
    engine_corpus corpus = corpus_for(e);
    nn_tensor_set(&e->tensors[B1], NN_TENSOR_WEIGHTS, 0,
                  -1000); /* the loss never sees element 0 of W2 */
    nn_tensor_set(&e->tensors[id], array, 0, poison);
    CHECK(!isfinite(text_engine_step(e, &short_run, &corpus, 0)));
    CHECK(!isfinite(text_engine_step(e, &short_run, &corpus, 1)));
    CHECK(text_engine_sample(e, corpus.tokens, 3, false, 0.8f, 1, 0) < tiny.vocab);
    CHECK(text_engine_sample(e, corpus.tokens, 3, false, 0, 1, 0) < tiny.vocab);
    CHECK(text_engine_guards_intact(e));
    text_engine_destroy(e);
}

TEST(any_number_that_is_not_finite_reaches_the_loss) {
    const float poisons[] = {NAN, -NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < COUNT(poisons); i++)
        for (uint32_t id = 0; id < TENSOR_ROLES; id++)
            for (int variant = 0; variant < 4; variant++)
                check_poisoned(variant / 2, (nn_tensor_array)(variant % 2), id, poisons[i]);
}

TEST(a_rate_far_too_high_ends_in_a_loss_that_is_not_finite) {
    engine *e = seeded(tiny, ENGINE_FRESH);
    engine_corpus corpus = corpus_for(e);
    engine_recipe recipe = {.seed = 1, .batch = 2, .steps = 100, .lr = 1000};
    uint32_t step = 0;
    while (isfinite(text_engine_step(e, &recipe, &corpus, step))) CHECK(++step < recipe.steps);
    text_engine_destroy(e);
}

TEST(looking_at_a_run_does_not_change_it) {
    for (int compact = 0; compact < 2; compact++) {
        engine_config config = compact ? tiny : deep;
        config.compact = compact;
        engine *quiet = seeded(config, ENGINE_FRESH), *watched = seeded(config, ENGINE_FRESH);
        engine_corpus corpus = corpus_for(quiet);
        nn_fingerprint kept, print;
        text_engine_set_probing(watched, true);
        text_engine_set_counting(watched, true);
        for (uint32_t step = 0, windows; step < 3; step++) {
            CHECK(text_engine_step(quiet, &short_run, &corpus, step) ==
                  text_engine_step(watched, &short_run, &corpus, step));
            CHECK(text_engine_fingerprint(watched, PROBE_ACTIVATION, 1, &kept));
            text_engine_evaluate(watched, &corpus, 4, &windows);
            text_engine_sample(watched, corpus.tokens, 50, false, 0.8f, 1, step);
            text_engine_fingerprint(watched, PROBE_ACTIVATION, 1, &print);
            CHECK(memcmp(&kept, &print, sizeof print) == 0 && kept.sums[0] != 0);
            CHECK(text_engine_fingerprint(watched, PROBE_GRADIENT, WQ, &print) &&
                  print.sums[0] != 0);
        }
        CHECK(same_state(quiet, watched));
        text_engine_destroy(quiet);
        text_engine_destroy(watched);
    }
}

TEST(the_rate_follows_the_cosine_to_its_last_step) {
    engine *e = seeded(tiny, ENGINE_FRESH);
    engine_corpus corpus = corpus_for(e);
    engine_recipe recipe = {.seed = 1, .batch = 1, .steps = 100000, .lr = 0.05f};
    const nn_tensor *bias = tensor_of(e, LN3_BIAS, 0);
    const uint32_t steps[] = {0, 1, 25000, 50000, 99000, 99999};
    for (size_t i = 0; i < COUNT(steps); i++) {
        nn_tensor_set(bias, NN_TENSOR_WEIGHTS, 0, 0);
        text_engine_step(e, &recipe, &corpus, steps[i]);
        double used =
            -nn_tensor_get(bias, NN_TENSOR_WEIGHTS, 0) / nn_tensor_get(bias, NN_TENSOR_MOMENTUM, 0);
        double rate = 0.05 * (1 + cos(acos(-1) * steps[i] / recipe.steps)) / 2;
        CHECK(fabs(used / rate - 1) < 2e-6);
    }
    text_engine_destroy(e);
}

TEST(an_evaluation_reads_only_the_held_out_tenth) {
    engine *e = seeded(tiny, ENGINE_PERTURBED);
    uint8_t *tokens = malloc(250);
    memcpy(tokens, corpus_for(e).tokens, 250);
    uint32_t windows;
    float loss = text_engine_evaluate(e, &(engine_corpus){tokens, 250}, 100, &windows);
    CHECK(windows == 4);
    memset(tokens, 0, 225);
    CHECK(text_engine_evaluate(e, &(engine_corpus){tokens, 250}, 100, &windows) == loss);
    tokens[249] = (uint8_t)((tokens[249] + 1) % tiny.vocab);
    CHECK(text_engine_evaluate(e, &(engine_corpus){tokens, 250}, 100, &windows) != loss);
    text_engine_evaluate(e, &(engine_corpus){tokens, 250}, 3, &windows);
    CHECK(windows == 3);
    free(tokens);
    text_engine_destroy(e);
}

TEST(sampling_sees_the_last_window_and_cools_to_the_likeliest) {
    engine *e = seeded(tiny, ENGINE_PERTURBED);
    const uint8_t *tokens = corpus_for(e).tokens;
    uint32_t drawn = 0;
    for (uint32_t i = 0; i < 100; i++) {
        const uint8_t *last = tokens + i + 20 - tiny.context;
        CHECK(text_engine_sample(e, tokens + i, 20, false, 1, 5, i) ==
              text_engine_sample(e, last, tiny.context, false, 1, 5, i));
        CHECK(text_engine_sample(e, last, 2, false, 1e-38f, 5, i) ==
              text_engine_sample(e, last, 2, false, 0, 5, i));
        drawn |= 1u << text_engine_sample(e, tokens, 1, false, 1e6f, 5, i);
    }
    CHECK(drawn == (1u << tiny.vocab) - 1);
    text_engine_destroy(e);
}

static void check_selftest(selftest_kind kind) {
    CHECK(strcmp(text_engine_boot(&test_platform), "c") == 0);
    for (uint32_t seed = 0; seed < 10; seed++)
        CHECK(text_engine_selftest(&test_platform, kind, seed, NULL).passed);
}

TEST(selftest_of_gradients) { check_selftest(SELFTEST_GRADCHECK); }
TEST(selftest_of_kernels) { check_selftest(SELFTEST_KERNELS); }
TEST(selftest_of_causality) { check_selftest(SELFTEST_CAUSALITY); }
TEST(selftest_of_workers) { check_selftest(SELFTEST_WORKERS); }

TEST(a_selftest_with_no_memory_fails) {
    test_heap_limit[HIL_INTERNAL] = 0;
    for (selftest_kind kind = SELFTEST_GRADCHECK; kind <= SELFTEST_WORKERS; kind++) {
        nn_selftest_result result = text_engine_selftest(&test_platform, kind, 1, NULL);
        CHECK(!result.passed && strcmp(result.where, "no_memory") == 0);
    }
}
