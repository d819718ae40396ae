/* The callbacks that a learner implements, and the functions that it may call. docs/library.md has
 * an example. */
#ifndef HIL_LEARNER_H
#define HIL_LEARNER_H

#include "hil/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HIL_MAX_SETTINGS 24u
#define HIL_MAX_ARRAYS 4u
#define HIL_MAX_METRICS 12u
#define HIL_MAX_NAME 31u /* the longest name; a name consists of a-z, 0-9, _ and . */
#define HIL_SHA256_BYTES 32u
#define HIL_CAPTION_LENGTH 21u

typedef struct hil hil_t;
typedef struct hil_command hil_command;       /* hil/command.h */
typedef struct hil_old_format hil_old_format; /* hil/store/manifest.h */

/* ---- Settings. The library parses, checks, reports and stores them from one table. ---- */

typedef enum { HIL_UINT, HIL_REAL, HIL_WORD, HIL_INT } hil_setting_type;

typedef union {
    uint32_t uint; /* for a HIL_WORD setting, the index of the word */
    float real;
    int32_t integer;
} hil_value;

typedef struct {
    const char *name;
    hil_setting_type type;
    uint32_t offset; /* where its uint32_t, int32_t or float lies in the learner's struct */
    hil_value min, max, otherwise;
    const char *const *words; /* the choices, ending with NULL; the first is the default */
    bool unstored;            /* if true, a job can be stored only with this setting's default */
} hil_setting;

/* Each macro makes one row of the table, for the field `field` of the struct `type`. */
/* clang-format off */
#define HIL_UINT_SETTING(type, field, min, max, otherwise) \
    {#field, HIL_UINT, offsetof(type, field), {.uint = min}, {.uint = max}, {.uint = otherwise}, NULL, false}
#define HIL_INT_SETTING(type, field, min, max, otherwise) \
    {#field, HIL_INT, offsetof(type, field), {.integer = min}, {.integer = max}, {.integer = otherwise}, NULL, false}
#define HIL_REAL_SETTING(type, field, min, max, otherwise) \
    {#field, HIL_REAL, offsetof(type, field), {.real = min}, {.real = max}, {.real = otherwise}, NULL, false}
#define HIL_WORD_SETTING(type, field, words) \
    {#field, HIL_WORD, offsetof(type, field), {0}, {0}, {0}, words, false}
#define HIL_SETTINGS_END {NULL, HIL_UINT, 0, {0}, {0}, {0}, NULL, false}
/* clang-format on */

/* ---- The job, which is passed to every callback ---- */

typedef struct {
    uint32_t length;   /* in bytes; 0 if there is no dataset */
    uint32_t shape[2]; /* the number of examples, and how many at the end are held out */
    uint8_t sha256[HIL_SHA256_BYTES];
} hil_dataset_label;

typedef struct {
    hil_t *hil;
    const void *settings; /* the learner's own struct */
    uint32_t seed, steps;
    uint32_t workers; /* 1 or 2; the results must be bit-identical with either */
    hil_dataset_label dataset;

    /* The fields below are valid in `create` and in every later callback. */
    const uint8_t *data; /* the dataset; NULL if it is damaged and the job is being exported */
    uint32_t internal_room_bytes; /* the largest allocation of internal RAM that cannot fail */
    void *model;                  /* what `create` returned */
    bool probe, count;            /* whether the host asked to record activations, and to profile */
} hil_job;

/* ---- The state is a set of byte arrays. The first holds the weights, which are exported. ---- */

/* What a buffer is for. Each role except HIL_SCRATCH is also the index of an array. */
typedef enum {
    HIL_WEIGHTS,                     /* checkpointed and exported */
    HIL_STATE,                       /* checkpointed: an optimizer's moments, running statistics */
    HIL_SCRATCH = HIL_MAX_ARRAYS + 1 /* not checkpointed: activations */
} hil_role;

/* This array holds the last step's gradient, as one float per weight. It is never stored. */
#define HIL_GRADIENTS HIL_MAX_ARRAYS

typedef struct {
    uint64_t bytes;
    hil_dtype dtype; /* an array of floats is checked for NaN before each checkpoint */
} hil_array;

typedef struct {
    uint32_t params;
    uint32_t heap_bytes[HIL_HEAPS];   /* how much `create` will allocate from each heap */
    hil_array arrays[HIL_MAX_ARRAYS]; /* the arrays that a checkpoint holds */
    uint32_t batch, heldout; /* batch size and held-out examples, to estimate the time left */
    /* An export needs this many bytes (at most 1,024) of the dataset, so they are stored twice. */
    uint32_t header_bytes;
    uint32_t gradient_bytes; /* the size of HIL_GRADIENTS, if that is more than a float a weight */
} hil_plan;

typedef struct {
    const char *name;
    uint32_t array, offset; /* the offset is in bytes */
    uint32_t rows, columns;
    hil_dtype dtype;
    hil_shape shape; /* optional; without it the tensor is a matrix, or with one row a vector */
} hil_tensor;

typedef struct hil_layout hil_layout;

/* The text on the display's last line. */
typedef struct {
    uint64_t elapsed_us; /* the training time of this model so far */
    bool training, finished;
    uint32_t text[HIL_CAPTION_LENGTH]; /* code points, for the learner to fill */
    uint32_t length;
} hil_caption;

/* ---- What a model takes and gives, for a learner that predicts and can be taught ---- */

typedef enum {
    HIL_CLASS_LABEL,   /* one int32_t below `outputs`; the largest output is the predicted class */
    HIL_BINARY_LABELS, /* a float from 0 to 1 for each output, which is a logit */
    HIL_REAL_LABELS,   /* a float for each output, which estimates it */
} hil_label_kind;

/* An example starts with its input and ends with its label. */
typedef struct {
    uint32_t inputs;       /* the number of elements in one input */
    hil_dtype input_dtype; /* HIL_FLOAT32, or a type of integer */
    uint32_t input_ids;    /* if not 0, the inputs are int32_t ids, which must be below this */
    uint32_t outputs;      /* the number of floats in one prediction */
    hil_label_kind label;
    /* If not 0, the outputs are rows of this many classes, and there is a label for each row. */
    uint32_t classes;
} hil_signature;

/* An app that trains nothing needs to set only `name`, `commands` and, optionally, `boot`. */
typedef struct {
    const char *name;
    const hil_setting *settings; /* optional; append new ones, so that stored jobs still load */
    uint32_t example_bytes;      /* the size of one example, if the dataset consists of examples */

    /* Declares the model's memory, with the functions below. */
    void (*layout)(const hil_job *job, hil_layout *layout);
    /* Initializes the model. All randomness must come from job->seed. */
    void (*start)(const hil_job *job);
    /* Runs step number `step`, from 0, and returns its loss. The result may depend on nothing but
     * the job, the step and the state, or a resumed run will differ from an unbroken one. */
    float (*step)(const hil_job *job, uint32_t step);
    /* Returns the mean loss over at most `most` held-out examples, and sets *used to their number.
     * It must not change the state. */
    float (*evaluate)(const hil_job *job, uint32_t most, uint32_t *used);

    /* ---- In place of `layout`, for a learner that manages its own memory ---- */

    hil_plan (*plan)(const hil_job *job); /* has no side effects; may be called within a step */
    void *(*create)(const hil_job *job);  /* returns NULL if the model does not fit */
    void (*destroy)(const hil_job *job);
    /* Offsets are multiples of 4. So are lengths, except at the end of an array. */
    void (*read)(const hil_job *job, uint32_t array, uint32_t offset, void *bytes, uint32_t length);
    void (*write)(const hil_job *job, uint32_t array, uint32_t offset, const void *bytes,
                  uint32_t length);
    bool (*tensor)(const hil_job *job, uint32_t index, hil_tensor *tensor); /* optional */
    /* Optional. Checks the guards around the model's buffers. It may be called within a step. */
    bool (*intact)(const hil_job *job);

    /* ---- Optional ---- */

    /* Runs once, at boot. Returns the name of the learner's kernels, which `hello` reports. */
    const char *(*boot)(hil_t *hil);
    /* Fills in derived defaults. Returns NULL, or the name of a setting that conflicts. */
    const char *(*resolve)(void *settings);
    /* These check a dataset that does not consist of examples. `accepts` returns whether its label
     * suits the job, and `validate` whether its bytes are well formed. */
    bool (*accepts)(const hil_job *job);
    bool (*validate)(hil_t *hil, const hil_dataset_label *label, const uint8_t *data);
    void (*caption)(const hil_job *job, hil_caption *caption);
    const hil_command *commands; /* its own commands, which may override the library's */
    const hil_old_format *old_format;

    /* ---- Optional, for hil/teach.h ---- */

    /* Computes the outputs for one input, which may lie in PSRAM or in mapped flash. The result may
     * depend only on the input and the HIL_WEIGHTS array, and the state must not change. */
    void (*predict)(const hil_job *job, const void *input, float *outputs);
    hil_signature signature;
    uint32_t max_examples; /* how many taught examples the board keeps; 0 means 256 */
} hil_learner;

/* ---- Functions for `layout`. That callback runs more than once, so it must only declare buffers.
 * When the model is created, each pointer is set to zeroed memory. ---- */

/* Declares a buffer of any type and shape. `pointer` is the address of the learner's pointer, as in
 * hil_buffer(layout, HIL_STATE, "counts", &counts, HIL_UINT32, HIL_SHAPE(days, hours)). */
void hil_buffer(hil_layout *layout, hil_role role, const char *name, void *pointer, hil_dtype dtype,
                hil_shape shape);

/* These are shorthands for hil_buffer() with floats. A buffer with one row is a vector. */
void hil_weights(hil_layout *layout, const char *name, float **values, uint32_t rows,
                 uint32_t columns);
void hil_state(hil_layout *layout, const char *name, float **values, uint32_t rows,
               uint32_t columns);
void hil_scratch(hil_layout *layout, float **values, uint32_t count);

/* Declares `count` weights that are packed into bytes in a way of the learner's own. */
void hil_packed_weights(hil_layout *layout, const char *name, void *pointer, uint32_t bytes,
                        uint32_t count);

/* Declares the gradient of the weights that were declared last: a float for each, whatever their
 * type. The lock-step check reads it after a step. */
void hil_gradient(hil_layout *layout, float **values);

/* Chooses the memory of the buffers that are declared after this call. At first it is
 * HIL_IN_EITHER: all such buffers lie in internal RAM if they fit there, and otherwise in PSRAM. */
void hil_place(hil_layout *layout, hil_placement placement);

/* Returns the model's arena, for scratch space with a placement of its own. */
hil_arena *hil_layout_arena(hil_layout *layout);

/* ---- Functions for the other callbacks ---- */

/* Returns the next example of this step's batch. The choice depends only on the seed and step. */
const void *hil_next_example(const hil_job *job);
/* For `evaluate`: the number of held-out examples to use, and each of them, spread evenly. */
uint32_t hil_heldout_count(const hil_job *job, uint32_t most);
const void *hil_heldout_example(const hil_job *job, uint32_t index, uint32_t count);

/* These random numbers depend only on the seed, `stream` and `index`, so there is no generator
 * state to checkpoint. */
float hil_uniform(const hil_job *job, uint32_t stream, uint32_t index); /* in [0, 1) */
float hil_normal(const hil_job *job, uint32_t stream, uint32_t index);

/* Reports a metric of the learner's own, such as accuracy. `name` must outlive the model. */
void hil_report(const hil_job *job, const char *name, float value);

/* Call at least four times a second in long work: it feeds the watchdog and answers the host. */
void hil_yield(hil_t *hil);

/* Calls `work` once for each worker, on two cores if the job and the board allow it. If any of the
 * model's buffers lie in PSRAM, both calls run on one core, because the chip can lose data when
 * both cores use PSRAM (erratum CACHE-126). */
void hil_parallel(const hil_job *job, hil_work *work, void *context);

/* Uses both cores wherever the buffers lie. The work must keep this rule, which the virtual boards
 * enforce: either only worker 0 touches PSRAM, or nobody has written it since hil_flush_psram(). */
void hil_parallel_at_once(const hil_job *job, hil_work *work, void *context);
void hil_flush_psram(const hil_job *job);

#ifdef __cplusplus
}
#endif

#endif
