/* The engine is the transformer with its optimizer. docs/reference/model.md defines every number
 * that it computes. */
#ifndef ENGINE_H
#define ENGINE_H

#include "nn/fingerprint.h"
#include "nn/meter.h"
#include "nn/selftest.h"

#define ENGINE_MAX_VOCAB 256u
#define ENGINE_MAX_CONTEXT 256u
#define ENGINE_MAX_WIDTH 4096u
#define ENGINE_MAX_FFN 16384u
#define ENGINE_MAX_LAYERS 16u
#define ENGINE_MAX_HEADS 64u
#define ENGINE_MAX_DROPOUT 0.9f
#define ENGINE_MAX_BATCH 1024u
#define ENGINE_MAX_INT8_WIDTH 1024u
#define ENGINE_MAX_INT8_TOKENS 2048u /* the most tokens in one step */

/* The classic recipe trains in float, and the others in int8. docs/recipes.md describes them. */
typedef enum { RECIPE_CLASSIC, RECIPE_FAST, RECIPE_BEST } recipe_id;

typedef struct {
    uint32_t vocab, context, width, ffn; /* Each is from 2 to its maximum above. */
    uint32_t layers, heads;              /* 0 counts as 1. `heads` must divide `width`. */
    float dropout;
    recipe_id recipe;
    uint32_t batch;  /* the batch size, which only int8 needs in advance */
    bool compact;    /* whether weights and momentum are bfloat16 */
    bool plain;      /* whether to use the plain kernels, not the fast ones */
    bool one_worker; /* whether worker 0 runs both partitions */
    /* If this is not 0, activations that would take more internal RAM than this go to PSRAM. That
     * changes no result. */
    uint32_t internal_room_bytes;
} engine_config;

typedef struct {
    uint32_t seed, batch;
    uint32_t steps; /* the length of the learning rate's schedule */
    float lr, weight_decay;
} engine_recipe;

typedef struct {
    const uint8_t *tokens; /* Each is below the vocabulary's size. */
    uint32_t length;       /* It is at least 10 * (context + 1). The last tenth is held out. */
} engine_corpus;

typedef enum { ENGINE_WEIGHTS, ENGINE_MOMENTUM, ENGINE_ARRAYS } engine_array;

typedef struct {
    uint32_t params;
    uint32_t internal_bytes, psram_bytes; /* what text_engine_create() asks of each heap */
    uint64_t array_bytes[ENGINE_ARRAYS];
} engine_plan;

typedef struct engine engine;

/* Checks the fast kernels against the plain ones, and falls back to those on a mismatch. Call it
 * once, at boot. Returns which kernels will run: "c", "xtensa" or "fallback". */
const char *text_engine_boot(const nn_platform *platform);

/* Returns the name of a setting that is out of range, or NULL. */
const char *text_engine_config_error(const engine_config *config);

/* Returns the sizes that a config needs, and allocates nothing. Sizes past 32 bits saturate. */
engine_plan text_engine_plan_for(const engine_config *config);

typedef struct {
    char name[20];          /* "wq", or with several blocks "block0.wq" */
    uint32_t rows, columns; /* A vector has one row. */
} engine_tensor_info;

/* Describes the tensor with this index, counted from 0. Returns false past the last tensor. */
bool text_engine_tensor(const engine_config *config, uint32_t index, engine_tensor_info *info);

/* Returns NULL when the model does not fit in memory. The engine keeps a copy of the platform. */
engine *text_engine_create(const nn_platform *platform, const engine_config *config);
void text_engine_destroy(engine *e); /* `e` may be NULL. */
bool text_engine_guards_intact(const engine *e);

typedef enum { ENGINE_FRESH, ENGINE_PERTURBED } engine_start;

void text_engine_seed(engine *e, uint32_t seed, engine_start start);

/* Call this after a fresh text_engine_seed(). In int8, it makes each symbol's logit start at the
 * logarithm of its count in the training text. */
void text_engine_count_symbols(engine *e, const engine_corpus *corpus);

/* Runs step number `step` (from 0) with its update, and returns the batch's mean loss. The weights,
 * the momentum and these arguments are all that the result depends on. */
float text_engine_step(engine *e, const engine_recipe *recipe, const engine_corpus *corpus,
                       uint32_t step);

/* Returns the mean loss over at most max_windows held-out windows, and sets *windows to how many it
 * used. */
float text_engine_evaluate(engine *e, const engine_corpus *corpus, uint32_t max_windows,
                           uint32_t *windows);

/* Samples the token that follows the last `context` of tokens[0..count), where count >= 1.
 * Temperature 0 takes the likeliest token. The result depends on `seed` and `position`, and
 * training is not disturbed. Set `follows` if the engine's last work was to sample from the same
 * tokens less the last, which lets it reuse its key-value cache. */
uint8_t text_engine_sample(engine *e, const uint8_t *tokens, uint32_t count, bool follows,
                           float temperature, uint32_t seed, uint32_t position);

/* The next two functions treat the state as bytes. Tensors are in order, row-major, as
 * little-endian float32 or bfloat16. In int8 the weights are int16, and the momentum array holds
 * Adam's packed moments for the tensors that use Adam. */

/* Offsets must be multiples of 4. So must lengths, except at the array's end. */
void text_engine_read(const engine *e, engine_array array, uint32_t offset, void *bytes,
                      uint32_t length);
void text_engine_write(engine *e, engine_array array, uint32_t offset, const void *bytes,
                       uint32_t length);

/* ---- Fingerprints and counters of a step. Neither changes the step's result. ---- */

typedef enum {
    PROBE_GRADIENT,   /* the gradient of the batch's mean loss, before any rounding */
    PROBE_MOMENTUM,   /* the momentum, as stored after the step */
    PROBE_CHANGE,     /* each weight after the step, minus its value before */
    PROBE_ACTIVATION, /* the embedding, each block's attention and FFN, and the logits */
} probe_group;

/* While probing is on, each text_engine_step() takes new fingerprints of its tensors. */
void text_engine_set_probing(engine *e, bool on);

/* Gets a fingerprint from the last probed step, by the index of a tensor or an activation. Returns
 * false past the last index. */
bool text_engine_fingerprint(const engine *e, probe_group group, uint32_t index,
                             nn_fingerprint *print);

/* While counting is on, each text_engine_step() counts its own cost, leaving out the pauses. */
void text_engine_set_counting(engine *e, bool on);

/* These two count the cost of whatever runs between them. */
void text_engine_begin_count(engine *e);
void text_engine_end_count(engine *e);

/* Reads a counter of the last work that the engine `source` counted, as nn_meter_counter() does. */
bool text_engine_counter(const void *source, uint32_t index, char name[NN_METER_NAME_BYTES],
                         uint64_t *value);

/* ---- Self-tests. Each allocates a small model of its own, and frees it. ---- */

typedef enum {
    SELFTEST_GRADCHECK,
    SELFTEST_KERNELS,
    SELFTEST_CAUSALITY,
    SELFTEST_WORKERS,
} selftest_kind;

/* `checksums` is as for nn_selftest_kernels(). */
nn_selftest_result text_engine_selftest(const nn_platform *platform, selftest_kind kind,
                                        uint32_t seed, nn_selftest_checksums *checksums);

#endif
