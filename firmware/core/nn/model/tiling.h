/* Chooses the tiles of an nn_tiled_matmul, by estimating the time that each choice would take. The
 * choice changes no result. */
#ifndef NN_MODEL_TILING_H
#define NN_MODEL_TILING_H

#include "tiled_matmul.h"

typedef enum { NN_AXIS_ROWS, NN_AXIS_COLUMNS, NN_AXIS_DEPTH, NN_MATMUL_AXES } nn_matmul_axis;
typedef enum { NN_OPERAND_OUT, NN_OPERAND_A, NN_OPERAND_B, NN_MATMUL_OPERANDS } nn_matmul_operand;

/* A result is `out`, or an array that is updated from it: the weights, and then their moments. */
#define NN_MOST_RESULTS 4u

typedef struct {
    nn_operand operand;
    bool staged, loaded, stored;
} nn_result;

/* These facts about a matmul hold for any tiles. An operand is staged if the workers use copies of
 * its tiles in the scratch space. */
typedef struct {
    nn_pass *pass;
    const nn_tiled_matmul *matmul;
    bool staged[NN_MATMUL_OPERANDS];
    nn_result results[NN_MOST_RESULTS];
    uint32_t result_count, staged_results, loaded_from_psram;
    uint32_t density; /* how many of 32 elements of `a` are not zero */
} nn_matmul_survey;

typedef struct {
    uint32_t sizes[NN_MATMUL_AXES], counts[NN_MATMUL_AXES];
    uint32_t floats[NN_MATMUL_OPERANDS]; /* The buffer of `b` ends with the bias's part. */
    bool single[NN_MATMUL_OPERANDS];     /* whether an operand is one tile, with only one buffer */
    bool sparse;                         /* whether the kernels skip the zeros of `a` */
    /* These are the cycles to compute a row of a tile, to update it, and to move whole tiles. */
    uint32_t row_cycles, update_cycles, a_cycles, b_cycles, load_cycles, store_cycles;
} nn_tiling;

void nn_matmul_survey_fill(nn_matmul_survey *survey, nn_pass *pass, const nn_tiled_matmul *matmul);
nn_tiling nn_tiling_choose(const nn_matmul_survey *survey);

/* Each worker lists a row's terms, or a pair of rows, in this many floats. */
static inline uint32_t nn_list_floats(const nn_tiling *t) {
    return nn_padded(t->sizes[NN_AXIS_DEPTH] * (uint32_t)(sizeof(nn_term) / sizeof(float)));
}

/* The result's tile stays in its buffer until its sums are complete. If that takes one round, or it
 * needs no buffer, the tile of `b` stays instead, and serves all the rows. */
static inline bool nn_b_serves_all_rows(const nn_matmul_survey *s, const nn_tiling *t) {
    return !s->staged[NN_OPERAND_OUT] || t->counts[NN_AXIS_DEPTH] == 1;
}

#endif
