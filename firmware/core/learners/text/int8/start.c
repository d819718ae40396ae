/* Makes the starting weights from the seed, and from how often each symbol occurs in the training
 * text.
 *
 * The first M columns of the residual stream carry a code of the position, and nothing else. The
 * codes are Hadamard rows, negated on every other cycle, so that distances of up to 2 M can be told
 * apart. Queries and keys are made from the codes such that attention looks at the last few
 * tokens. */
#include "model.h"

#define COUNTS_BIAS_NORM 2.5f /* the length of LN3's bias */
/* Past this width LN3's gain falls, so that a step does not move the logits any further. */
#define FULL_GAIN_WIDTH 160u

typedef struct {
    const engine_config *config;
    const int8_recipe *recipe;
    uint32_t code_size; /* M, the number of columns in a position's code */
    float code_value;   /* the code's magnitude in the position table */
    float key_value;
} start_plan;

static float root(float x) { return x * nn_fine_rsqrt(x); }

static float code(const start_plan *p, uint32_t position, uint32_t column) {
    bool negative = position / p->code_size % 2;
    for (uint32_t bits = position & column; bits; bits &= bits - 1) negative = !negative;
    return negative ? -1 : 1;
}

static start_plan plan_for(const engine_config *c) {
    const int8_recipe *r = text_int8_recipe_of(c);
    uint32_t head_size = c->width / head_count(c);
    uint32_t room = nn_min(nn_min(head_size, c->width / 2), c->context - 1);
    start_plan p = {c, r, .code_size = 1u << (nn_bit_length(room) - 1)};
    float position = r->roles[POSITION].spread, symbol = r->roles[EMBEDDING].spread;
    float energy = position * position * (float)c->width;
    float normed_energy =
        energy * (float)c->width / (energy + symbol * symbol * (float)(c->width - p.code_size));
    p.code_value = root(energy / (float)p.code_size);
    p.key_value = root(r->look_back * root((float)head_size) /
                       (normed_energy * (float)(head_size - head_size % p.code_size)));
    return p;
}

/* Head h starts out looking h + 1 tokens back. */
static float query_value(const start_plan *p, uint32_t head, uint32_t row, uint32_t column) {
    const int8_recipe *r = p->recipe;
    float sum = 0;
    for (uint32_t back = 0; back < p->code_size; back++) {
        uint32_t away = back > head ? back - head - 1 : head + 1 - back;
        float score = r->look_back - r->slope * (float)away - (back == 0 ? r->own_penalty : 0);
        if (score > 0) sum += score * code(p, row + back, column);
    }
    return sum * p->key_value / r->look_back;
}

static float fresh_value(const start_plan *p, tensor_spec spec, uint32_t row, uint32_t column,
                         float drawn) {
    uint32_t size = p->code_size, head_size = p->config->width / head_count(p->config);
    bool coded = column < size, looks = row % head_size < head_size - head_size % size;
    switch (spec.role) {
    case POSITION:
        return coded ? p->code_value * code(p, row, column) : 0;
    case EMBEDDING:
    case WV:
    case W1:
        return coded ? 0 : drawn;
    case WQ:
        if (coded && looks) drawn += query_value(p, row / head_size, row % head_size, column);
        return drawn;
    case WK:
        return coded && looks ? drawn + p->key_value * code(p, row % head_size, column) : drawn;
    case LN3_GAIN: /* It has both signs, or the tied table would predict that each token repeats. */
        return (column & 2 ? -drawn : drawn) *
               (FULL_GAIN_WIDTH / (float)nn_max(p->config->width, FULL_GAIN_WIDTH));
    default:
        return drawn;
    }
}

static void set_value(const nn_int8_tensor *t, uint32_t offset, float value) {
    nn_set_weight_at(t, offset, nn_nearest(value * nn_two_to(-nn_log2_of(t->scale))));
}

/* The lock-step check uses these perturbed weights, in which no gain is 1 and nothing is 0. */
static role_recipe perturbed(tensor_spec spec) {
    bool is_gain = spec.role == LN1_GAIN || spec.role == LN2_GAIN || spec.role == LN3_GAIN;
    return (role_recipe){.centre = is_gain ? 1 : 0, .spread = spec.rows > 1 ? 1 : 0.25f};
}

static void fill(engine *e, const start_plan *p, uint32_t number, uint32_t seed, bool fresh) {
    tensor_spec spec = text_tensor_spec_of(&e->config, number);
    const nn_int8_tensor *t = &e->int8->tensors[number];
    role_recipe role = fresh ? p->recipe->roles[spec.role] : perturbed(spec);
    if (fresh ? is_block_matrix(spec.role) : spec.rows > 1)
        role.spread *= nn_fine_rsqrt((float)spec.columns);
    uint32_t key = nn_draw_key(seed, NN_STREAM_WEIGHTS, number);
    uint32_t moment_key = nn_draw_key(seed, NN_STREAM_MOMENTUM, number);
    for (uint32_t row = 0, index = 0; row < spec.rows; row++) {
        for (uint32_t column = 0, offset = 0; column < spec.columns; column++, offset++, index++) {
            if (column % t->stride == 0) offset = nn_weight_offsets(t, row, column).first;
            float value = role.centre;
            if (role.spread != 0) value += role.spread * nn_draw_normal(key, index);
            set_value(t, offset, fresh ? fresh_value(p, spec, row, column, value) : value);
            if (!t->moments) continue;
            float mean = fresh ? 0 : nn_draw_normal(moment_key, index) * 0x1p-8f;
            t->moments[offset] = nn_moments_of(mean, mean * mean);
        }
        nn_platform_pause(&e->pool.platform);
    }
}

/* Returns ln(count + 1) plus a constant, to within 0.06. A float's bits are nearly its
 * logarithm. */
static float rough_log(uint32_t count) {
    return (float)(int32_t)((nn_bits_of((float)(count + 1)) >> 15) - 127 * 256) /
           (256 * NN_LOG2_OF_E);
}

/* The output has no bias of its own. So LN3's bias points along alternate signs, and each symbol's
 * embedding goes just so far that way that its logit starts at the log of its count. */
void text_int8_start_at_counts(engine *e, const uint8_t *text, uint32_t length) {
    const engine_config *c = &e->config;
    uint32_t counts[ENGINE_MAX_VOCAB] = {0}, first = plan_for(c).code_size;
    for (uint32_t i = 0; i < length; i++) {
        counts[text[i]]++;
        if (i % 65536 == 0) nn_platform_pause(&e->pool.platform);
    }
    float mean = 0, columns = (float)(c->width - first),
          bias = COUNTS_BIAS_NORM * nn_fine_rsqrt(columns);
    for (uint32_t symbol = 0; symbol < c->vocab; symbol++) mean += rough_log(counts[symbol]);
    mean /= (float)c->vocab;

    const nn_int8_tensor *table = int8_tensor_of(e, EMBEDDING, 0);
    for (uint32_t i = first; i < c->width; i++)
        set_value(int8_tensor_of(e, LN3_BIAS, 0), i, i % 2 ? -bias : bias);
    for (uint32_t symbol = 0, row = 0; symbol < c->vocab; symbol++, row += table->stride) {
        int32_t along = 0;
        for (uint32_t i = first; i < c->width; i++)
            along += (i % 2 ? -1 : 1) * nn_weight_at(table, row + i);
        float wanted = (rough_log(counts[symbol]) - mean) / (bias * table->scale);
        int32_t move = nn_nearest((wanted - (float)along) / columns);
        for (uint32_t i = first; i < c->width; i++)
            nn_set_weight_at(table, row + i, nn_weight_at(table, row + i) + (i % 2 ? -move : move));
    }
}

void text_int8_seed(engine *e, uint32_t seed, engine_start start) {
    start_plan plan = plan_for(&e->config);
    for (uint32_t i = 0; i < tensor_count(&e->config); i++)
        fill(e, &plan, i, seed, start == ENGINE_FRESH);
}
