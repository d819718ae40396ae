/* nn/ on its own, for a model that is no transformer: one core, no PSRAM, no optional callback. */
#include "cases.h"
#include "nn/sgd.h"

enum { EXAMPLES = 9, INPUTS = 2, UNITS = 15, CLASSES = 5, MLP_TENSORS = 4 };

typedef struct {
    nn_thread_pool pool;
    nn_tensor tensors[MLP_TENSORS];
    nn_fused_ffn layer;
    nn_matrix in, in_t, d_in, logits;
    nn_real *losses;
} mlp;

static nn_matrix take(hil_arena *a, uint32_t rows, uint32_t columns) {
    return nn_matrix_at(hil_arena_take(a, HIL_IN_INTERNAL, nn_matrix_bytes(rows, columns)), rows,
                        columns);
}

static void place_model(mlp *m, hil_arena *a) {
    const nn_tensor_format formats[MLP_TENSORS] = {
        {.rows = UNITS, .columns = INPUTS},
        {.rows = 1, .columns = UNITS},
        {.rows = CLASSES, .columns = UNITS, .transposed = true},
        {.rows = 1, .columns = CLASSES},
    };
    nn_tensor *t = m->tensors;
    nn_pool_place(&m->pool, a, EXAMPLES, nn_max(INPUTS, CLASSES));
    for (uint32_t i = 0; i < MLP_TENSORS; i++)
        t[i] = nn_tensor_place(a, HIL_IN_INTERNAL, formats[i]);
    m->layer = (nn_fused_ffn){&t[0], &t[1], &t[2], &t[3], take(a, UNITS, EXAMPLES)};
    m->in = take(a, EXAMPLES, INPUTS);
    m->in_t = take(a, INPUTS, EXAMPLES);
    m->d_in = take(a, EXAMPLES, INPUTS);
    m->logits = take(a, EXAMPLES, CLASSES);
    m->losses = take(a, 1, EXAMPLES).at;
}

TEST(an_mlp_learns_a_grid_of_points) {
    nn_platform platform = {.memory = test_platform.memory};
    test_heap_limit[HIL_PSRAM] = 0;
    mlp m;
    hil_arena a = hil_arena_begin(0);
    place_model(&m, &a);
    CHECK(hil_arena_allocate(&a, platform.memory));
    place_model(&m, &a);
    nn_pool_start(&m.pool, &a, &platform, nn_trusted_kernels());
    for (uint32_t i = 0; i < MLP_TENSORS; i++)
        nn_tensor_fill(&m.tensors[i], NN_TENSOR_WEIGHTS, (nn_distribution){0, 0.5f}, i, &platform);

    uint8_t targets[EXAMPLES];
    for (uint32_t t = 0; t < EXAMPLES; t++) {
        targets[t] = (uint8_t)(t * 2 % CLASSES);
        nn_row_of(m.in, t)[0] = nn_row_of(m.in_t, 0)[t] = (nn_real)(t % 3) - 1;
        nn_row_of(m.in, t)[1] = nn_row_of(m.in_t, 1)[t] = (nn_real)(t / 3) - 1;
    }
    nn_real loss = 0;
    for (uint32_t step = 0; step < 300; step++) {
        nn_sgd_prepare(m.tensors, MLP_TENSORS, 0.9f, (nn_rounding){0});
        nn_fused_ffn_forward(&m.pool, m.logits, NN_REPLACE, m.in_t, &m.layer);
        loss = nn_fused_cross_entropy(&m.pool, m.logits, m.losses, targets, 1.0f / EXAMPLES);
        nn_fused_ffn_backward(&m.pool, m.d_in, m.logits, m.in, &m.layer);
        CHECK(nn_sgd_update(&m.pool, m.tensors, MLP_TENSORS, 0.1f, 0, (nn_rounding){0}) == 0);
        CHECK(step > 0 || loss > 1);
    }
    CHECK(loss < 0.02f && hil_arena_guards_intact(&a));
    hil_arena_free(a, platform.memory);
}
