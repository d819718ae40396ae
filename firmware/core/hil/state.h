/* The private fields of hil_t. They are in a header only so that the caller can allocate one. */
#ifndef HIL_STATE_H
#define HIL_STATE_H

#include "hil/learner.h"

/* How an operation ended. Each failure is an error code of docs/reference/protocol.md. */
typedef enum {
    HIL_OK,
    HIL_UNKNOWN_COMMAND,
    HIL_BAD_ARGUMENT,
    HIL_BUSY,
    HIL_GUARDED,
    HIL_NO_DATASET,
    HIL_NO_MODEL,
    HIL_NO_JOB,
    HIL_NO_PROBE,
    HIL_BAD_DATASET,
    HIL_NO_MEMORY,
    HIL_NO_FLASH,
    HIL_FLASH,
    HIL_CORRUPT,
    HIL_NOT_FINITE,
    HIL_CRASH_LOOP,
    HIL_NO_CHECKPOINT,
    HIL_TOO_LONG,
    HIL_WRONG_SIZE,
    HIL_BAD_LABEL,
    HIL_BAD_ID,
    HIL_NO_EXAMPLES,
} hil_result;

#ifdef __cplusplus
extern "C" {
#endif

/* Returns the error code, such as "bad-label". */
const char *hil_result_name(hil_result result);

#ifdef __cplusplus
}
#endif

typedef enum {
    HIL_RECORD_ABSENT, /* erased, torn or damaged */
    HIL_RECORD_VALID,
    HIL_RECORD_UNKNOWN_VERSION,
    HIL_RECORD_UNREADABLE, /* the flash call failed */
    HIL_RECORD_DAMAGED,    /* a manifest was written completely, but no valid copy is left */
} hil_record_state;

/* ---- protocol/ ---- */

#define HIL_FRAME_BYTES 1024u /* including the line ending */

#define HIL_READ_BYTES 128u

/* The character after a request's @. A host sends more behind a pipelined or a quiet request
 * without waiting, and a quiet one gets no reply. */
typedef enum { HIL_AWAITED = '>', HIL_PIPELINED = '+', HIL_QUIET = '-' } hil_request_kind;

typedef struct {
    hil_request_kind kind;
    uint32_t id; /* 0 for a command that was typed in a terminal */
    uint32_t crc;
    uint32_t verb_at, end;      /* the verb and its arguments lie between these in `text` */
    uint32_t taken;             /* a bit for each argument that has been read */
    const char *bad_key;        /* the first key that was missing or wrong */
    char text[HIL_FRAME_BYTES]; /* the words, each followed by at least one NUL */
} hil_request;

typedef enum { HIL_SCAN_TYPED, HIL_SCAN_FRAME, HIL_SCAN_JUNK } hil_scan_state;

typedef struct {
    hil_scan_state state;
    uint32_t length;
    hil_request found;
} hil_scanner;

/* The next outgoing frame. */
typedef struct {
    char line[HIL_FRAME_BYTES];
    uint32_t fields_length;
} hil_frame;

typedef struct {
    void (*handler)(hil_t *hil, hil_request *request); /* NULL until the link is open */
    hil_scanner scanner;
    uint8_t input[HIL_READ_BYTES]; /* read from the platform, and scanned up to `input_at` */
    uint32_t input_at, input_end;
    bool paused;   /* input stays unread until a pipelined or quiet request has run */
    uint32_t baud; /* the rate that a host has set */
    uint32_t events;
    bool heard; /* whether a host has sent a request since boot */
    uint32_t heard_ms, quiet_since_ms, polled_ms;
    uint64_t served_us;
    struct {
        uint32_t id, crc;
        uint32_t reply_length; /* 0 while the request is still running */
        char reply[HIL_FRAME_BYTES];
    } last;
} hil_link;

/* ---- commands/ ---- */

/* A host sends one request at a time, but an earlier host may have left one that still runs. */
#define HIL_QUEUE_LENGTH 2u

typedef struct {
    hil_request requests[HIL_QUEUE_LENGTH];
    unsigned first, count;
} hil_queue;

/* ---- run/ ---- */

/* These settings and the dataset together determine a run. */
typedef struct {
    uint32_t seed, steps, workers;
    hil_value own[HIL_MAX_SETTINGS]; /* the learner's struct */
} hil_settings;

#include "hil/teach/state.h"

typedef struct {
    hil_dataset_label label;
    uint8_t *bytes; /* In flash, this is read-only, and NULL until the upload is complete. */
    uint32_t received_bytes;
    uint32_t heap_bytes; /* the measured size of its allocation */
    bool in_flash;       /* whether it lies where a stored job keeps its dataset */
    bool ready;          /* whether the upload is complete and verified */
} hil_dataset;

typedef struct {
    hil_heap heap;
    uint32_t needed_bytes;
    uint32_t free_bytes; /* the largest free block, if fragmentation caused the failure */
} hil_shortage;

typedef struct {
    uint32_t free_at_boot;
    hil_shortage shortage; /* why the last allocation failed */
} hil_memory;

#define HIL_HISTORY_POINTS 256u
#define HIL_RECENT_STEPS 128u

typedef struct {
    uint32_t step;
    float train_loss;   /* the mean since the previous point */
    float heldout_loss; /* NaN where not evaluated */
} hil_history_point;

/* Part of the checkpoint format. */
typedef struct {
    uint32_t origin; /* the step that training started from */
    uint32_t stride, count, reserved;
    hil_history_point points[HIL_HISTORY_POINTS];
} hil_history;

/* Part of the checkpoint format. */
typedef struct {
    uint32_t step; /* steps done */
    float loss;    /* the moving average */
    float heldout_loss;
    uint32_t step_us; /* a recent mean; 0 before the first */
    uint64_t elapsed_us;
} hil_progress;

typedef struct {
    float loss;
    uint32_t us;
} hil_step_record;

typedef struct {
    const char *name;
    float value;           /* the latest */
    float lowest, highest; /* since the model was created or loaded; NaN if any value was NaN */
} hil_metric;

typedef struct {
    hil_job job; /* job.model is NULL when there is no model */
    hil_settings settings;
    hil_plan plan;
    bool written;   /* whether the host wrote its state, so that the seed cannot reproduce it */
    bool streaming; /* whether a stream's plan has been made from its settings */
    hil_progress progress;
    hil_history history;
    hil_step_record recent[HIL_RECENT_STEPS]; /* step n is at n % HIL_RECENT_STEPS */
    uint32_t recent_count;
    uint32_t examples_drawn, batch; /* the examples drawn in this step, and in the last one */
    hil_metric metrics[HIL_MAX_METRICS];
    bool has_taught_weights; /* whether those in flash, if any, have replaced the job's own */
    hil_lesson_run lesson;
    hil_staging staging;
} hil_model;

typedef struct {
    bool running, stopping, held;
    uint32_t until;
    hil_result failure;
    uint32_t held_at_ms, step_event_ms;
    uint64_t elapsed_updated_us; /* the clock, when elapsed_us was last brought up to date */
} hil_trainer;

/* ---- store/ ---- */

#define HIL_SLOTS 2u
#define HIL_MAX_SLOTS 32u /* an endless job rotates through these, for wear levelling */
#define HIL_INIT_HASH_BYTES 16u

typedef enum { HIL_ATTACHED, HIL_DETACHED, HIL_TRIAL, HIL_ENDLESS } hil_store_mode;

/* Part of the manifest's format. */
typedef struct {
    uint32_t mode;             /* a hil_store_mode */
    uint32_t checkpoint_every; /* in steps, or for an endless job in seconds; 0 is automatic */
    uint32_t eval_every;       /* in steps; 0 evaluates only at the end */
    uint32_t eval_examples;
} hil_store_options;

/* A manifest describes a stored job, and where its parts lie in flash. */
typedef struct {
    hil_store_options options;
    hil_dataset_label dataset;
    hil_settings settings;
    bool seeded; /* whether it can restart from its seed if it has no checkpoint */
    /* If it is not seeded, this is the start of the SHA-256 of its first weights. */
    uint8_t init_hash[HIL_INIT_HASH_BYTES];
    uint32_t slots[HIL_SLOTS];
    uint32_t more_slots; /* how many more slots follow, at the same spacing */
    uint32_t checkpoint_estimate_us;
    float first_heldout; /* the held-out loss when it was stored; NaN if it had none */
} hil_manifest;

/* What has changed in an endless job since its manifest was written. It is all zeros until
 * something has. Part of the checkpoint format. */
typedef struct {
    uint32_t checkpoint_s;
    uint32_t kept_slot; /* holds the checkpoint from before a restart; from 1, or 0 for none */
    uint32_t setting_count;
    hil_value settings[HIL_MAX_SETTINGS]; /* in the order of the learner's table */
    uint32_t reserved;
} hil_amendment;

/* Part of the checkpoint format. */
typedef struct {
    uint32_t sequence; /* counts a job's checkpoints, from 1 */
    uint32_t history_crc, arrays_crc;
    uint32_t checkpoint_us; /* how long this checkpoint took to write */
    hil_progress progress;
    hil_amendment amendment;
} hil_checkpoint;

typedef struct {
    uint32_t count;
    const char *reason; /* the reset reason of the last crash, or NULL */
} hil_crash_count;

typedef struct {
    hil_record_state found;  /* the other fields are valid only if this is HIL_RECORD_VALID */
    hil_manifest manifest;   /* with the amendment applied */
    hil_amendment amendment; /* goes into the next checkpoint */
    hil_checkpoint saved;    /* the newest checkpoint, or the job's start with sequence 0 */
    uint32_t saved_at;       /* the offset of its slot, or of the last slot if there is none */
    unsigned next_slot;
    uint32_t erased_bytes; /* how much of the next slot has already been erased */
    bool exported, diverged;
    uint16_t unverified; /* how many later records were written, but did not read back */
    hil_crash_count crashes;
    bool loading, loaded; /* whether this job's model is being loaded, or is in memory */
    uint32_t resumed_step;
    bool fallback;
    bool dataset_damaged; /* whether the last load found the dataset damaged */
} hil_store;

/* ---- display/ ---- */

typedef struct {
    uint32_t used_at_ms, wait_ms;
    bool started;
} hil_display;

typedef struct hil_app_kind hil_app_kind;

/* The hooks by which hil/sensor_reader.h works beside the trainer. */
typedef struct {
    const hil_command *commands;
    void (*yield)(hil_t *hil);
} hil_attachment;

struct hil {
    hil_platform platform;
    hil_learner learner;
    const hil_app_kind *kind;
    hil_attachment *attachment; /* or NULL */
    uint32_t idle_wait_ms;
    hil_identity identity;
    const char *kernels;
    bool yielding; /* whether hil_yield() is running, which may be in the middle of a step */

    hil_frame frame;
    hil_link link;
    hil_queue queue;
    hil_memory memory;
    hil_dataset dataset;
    hil_model model;
    hil_trainer trainer;
    hil_store store;
    hil_teaching teaching;
    uint32_t flash_writes; /* the writes and erases since boot */
    uint32_t cut_at;       /* in a test, the power seems to fail in this one of them; or 0 */
    hil_display display;
};

#endif
