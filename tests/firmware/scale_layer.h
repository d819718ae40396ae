/* A layer that multiplies each column by a trained gain, in a learner that is wired by hand. */
#include "nn/nn.h"

/* The matrices are (rows, columns), and the vectors are (columns). */
typedef struct {
    nn_matrix in, out, d_in, d_out;
    float *gain, *d_gain;
    nn_buffer staging;
} scale_layer;

enum { IN, OUT };

static void forward_rows(nn_worker *w, const void *operands, nn_span rows, const nn_view *views) {
    const scale_layer *s = operands;
    for (uint32_t r = rows.first; r < nn_end_of(rows); r++)
        w->kernels->madd_rows(nn_item(&views[OUT], r), nn_item(&views[IN], r), s->gain, w->zeros,
                              s->in.columns);
}

static void scale_forward(nn_thread_pool *pool, const scale_layer *s) {
    nn_loop_run(pool, &(nn_loop){forward_rows, s, .items = s->in.rows,
                                 .item_cycles = 3 * s->in.columns, .staging = s->staging,
                                 .arrays = {NN_ARRAY(s->in.at, s->in.stride, NN_READ),
                                            NN_ARRAY(s->out.at, s->out.stride, NN_READ_WRITE),
                                            NN_SHARED(s->gain)}});
}

/* d_gain sums over the rows, so here the items are columns. */
static void backward_columns(nn_worker *w, const void *operands, nn_span columns,
                             const nn_view *views) {
    (void)views;
    const scale_layer *s = operands;
    uint32_t c = columns.first, n = columns.count;
    for (uint32_t r = 0; r < s->in.rows; r++) {
        const float *d_out = nn_row_of(s->d_out, r) + c, *sum = r ? s->d_gain + c : w->zeros;
        w->kernels->madd_rows(s->d_gain + c, d_out, nn_row_of(s->in, r) + c, sum, n);
        w->kernels->madd_rows(nn_row_of(s->d_in, r) + c, d_out, s->gain + c, w->zeros, n);
    }
}

static void scale_backward(nn_thread_pool *pool, const scale_layer *s) {
    nn_loop_run(pool, &(nn_loop){backward_columns, s, .items = s->in.columns, .multiple = NN_LANES,
                                 .arrays = {NN_SHARED(s->in.at), NN_SHARED(s->d_in.at),
                                            NN_SHARED(s->d_out.at), NN_SHARED(s->gain),
                                            NN_SHARED(s->d_gain)}});
}

enum { BATCH = 5, WIDTH = 10 };
static nn_thread_pool pool;
static scale_layer scale;

static void declare_matrix(hil_layout *l, nn_matrix *m) {
    *m = nn_matrix_at(m->at, BATCH, WIDTH);
    hil_buffer(l, HIL_SCRATCH, "matrix", &m->at, HIL_BYTES,
               HIL_SHAPE(nn_matrix_bytes(BATCH, WIDTH)));
}

static void declare_scale(const hil_job *job, hil_layout *l) {
    hil_weights(l, "gain", &scale.gain, 1, WIDTH);
    hil_gradient(l, &scale.d_gain);
    nn_matrix *matrices[] = {&scale.in, &scale.out, &scale.d_in, &scale.d_out};
    for (int i = 0; i < 4; i++) declare_matrix(l, matrices[i]);
    void *staging = hil_arena_take(hil_layout_arena(l), HIL_IN_INTERNAL, 4096);
    if (staging) scale.staging = (nn_buffer){staging, 4096};
    nn_pool_declare(&pool, job, l, BATCH, WIDTH); /* the most rows and columns of any layer */
}
