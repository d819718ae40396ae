/* Declares the scratch space of the int8 layers, and how their loops reach matrices. */
#ifndef NN_INT8_SCRATCH_H
#define NN_INT8_SCRATCH_H

#include "nn/loop.h"
#include "rows.h"

#define NN_INT8_SPARE_ROWS 6u
#define NN_STRIP NN_INT8_LANES       /* the rows that are transposed at a time */
#define NN_HALF_STRIP (NN_STRIP / 2) /* the fewest rows that the transpose is quick on */

typedef struct {
    uint32_t tokens;     /* N, the most rows of activations */
    uint32_t longest;    /* the longest row of any activation or matrix, or the context if longer */
    uint32_t tile_bytes; /* at least NN_STRIP rows, and as many columns, of any matrix */
    uint32_t weight_row_bytes; /* the most that a matrix keeps for one row, moments included */
} nn_int8_extent;

/* Both workers use this scratch space. It is in internal RAM, except perhaps for `tile_sums`. */
typedef struct {
    nn_buffer staging; /* for the loops of linear layers */
    nn_buffer tile;
    int8_t *token_factors[2]; /* (N) for a weight's and a bias's gradient */
    float token_scales[2];    /* the scales of those factors */
    int32_t *bias_sums;       /* (longest) */
    int8_t *prefetched;       /* the next linear layer's first tile, or NULL */

    /* The model provides these two, if it needs them. */
    int32_t *tile_sums; /* (N, longest) partial sums, for matrices that are larger than a tile */
    /* Both workers read all of a linear layer's output gradient, so one that lies in PSRAM is
     * copied here. If it does not fit, one core computes the weights' gradient. */
    nn_buffer gradient_copy;
} nn_int8_shared_scratch;

/* Each worker has this scratch space in internal RAM. It keeps nothing between loops, unless a
 * layer says so. */
struct nn_int8_scratch {
    const nn_int8_kernel_set *kernels;
    nn_row16 rows[NN_INT8_SPARE_ROWS];
    int32_t *sums;        /* (longest + 3) */
    nn_real *reals;       /* (longest) */
    int8_t *strip;        /* (NN_STRIP, max(N, longest)) */
    uint32_t strip_start; /* the first column that a linear layer has put in the strip */
    nn_int8_shared_scratch *shared;
};

void nn_int8_pool_place(nn_thread_pool *pool, hil_arena *a, nn_int8_extent extent);

/* Call this after nn_pool_start(). */
void nn_int8_pool_start(nn_thread_pool *pool, const nn_int8_kernel_set *kernels);

static inline nn_int8_shared_scratch *nn_int8_shared(const nn_thread_pool *pool) {
    return pool->workers[0].int8->shared;
}

/* Returns the largest buffer that is free outside the linear layers, for a loop's staging. */
nn_buffer nn_int8_staging(const nn_thread_pool *pool);

static inline nn_transfer nn_block_transfer(void *to, const void *from, uint32_t bytes) {
    return (nn_transfer){to, from, 16, 16, bytes / 16, 16};
}

/* In a loop over rows, a matrix is two arrays: its integers, and then their scales. The functions
 * below take the view of the first. */
#define NN_ROWS_OF(matrix, access)                                                                 \
    NN_ARRAY((matrix).at, (matrix).stride, access), NN_ARRAY((matrix).scales, 1, access)

static inline float *nn_packed_scale(const nn_view *matrix8, uint32_t t) {
    return (float *)nn_item(matrix8 + 1, t);
}

static inline void nn_pack_into(nn_worker *w, const nn_view *matrix8, uint32_t t,
                                const nn_row16 *row, int32_t least) {
    *nn_packed_scale(matrix8, t) =
        nn_row_pack(w->int8->kernels, (int8_t *)nn_item(matrix8, t), row, least);
}

/* The row's integers stay where they are. After changing the row, call nn_keep_row(). */
static inline nn_row16 nn_row_in(const nn_view *matrix16, uint32_t t, uint32_t length) {
    const nn_row_scale *s = (const nn_row_scale *)nn_item(matrix16 + 1, t);
    return (nn_row16){(int16_t *)nn_item(matrix16, t), length, s->scale, s->peak};
}

static inline void nn_keep_row(const nn_view *matrix16, uint32_t t, const nn_row16 *row) {
    *(nn_row_scale *)nn_item(matrix16 + 1, t) = (nn_row_scale){row->scale, row->peak};
}

/* These rough costs in cycles are for a loop's `item_cycles`. */
static inline uint32_t nn_matvec_cycles(uint32_t n, uint32_t depth) { return n * (depth + 8) / 10; }
static inline uint32_t nn_row_cycles(uint32_t passes, uint32_t length) {
    return passes * (length + 60);
}

#endif
