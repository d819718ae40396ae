/* The private state of teaching. hil/state.h includes this. */
#ifndef HIL_TEACH_STATE_H
#define HIL_TEACH_STATE_H

/* Where the taught weights and examples lie, behind the job. Part of the format in flash. */
typedef struct {
    uint32_t slots_at, slot_bytes, slot_count;
    uint32_t pages_at, page_bytes, page_count;
    uint32_t capacity, example_bytes, weights_bytes;
} hil_teaching_area;

#define HIL_HELDOUT_GROUP 0x80000000u

/* An example's group is its class, plus HIL_HELDOUT_GROUP if it is held out. */
typedef struct {
    uint32_t number, group;
    uint32_t cell_at; /* its offset in the partition */
} hil_stored_example;

typedef struct {
    hil_stored_example *index; /* sorted by group, and then by number */
    uint32_t count;
    uint32_t last_number;
    uint32_t head, head_sequence; /* the page that is being filled; its sequence is 0 if none is */
    uint32_t head_replaces;       /* the page that the head has made free, from 1; or 0 */
    uint32_t head_cells_used;
    const uint8_t *mapped; /* all the pages, or NULL if they must be mapped again */
} hil_example_store;

/* Describes the weights that a lesson saved. Part of the format in flash. */
typedef struct {
    uint32_t sequence; /* counts from 1 */
    uint32_t weights_crc;
    uint32_t lessons;        /* how many lessons these weights hold */
    uint32_t learned_number; /* the last example that was there when the latest of them began */
    float deployed_score;    /* on the job's held-out examples; NaN if it has none */
} hil_saved_lesson;

typedef struct {
    hil_record_state found; /* HIL_RECORD_ABSENT until the job is first taught */
    hil_teaching_area area;
    uint32_t guard_changes; /* even while the area is guarded, and odd once it is exported */
    hil_example_store examples;
    hil_saved_lesson saved; /* the weights in use; all zeros stands for the deployed model */
    uint32_t last_sequence; /* of any saved lesson, even one that was reverted */
    uint32_t kept_number;   /* the learned_number of the latest one, even if it was reverted */
    uint32_t tried_number;  /* the last example that a lesson has finished with, kept or not */
} hil_teaching;

typedef enum {
    HIL_LESSON_IDLE,
    HIL_LESSON_STARTING,
    HIL_LESSON_TRAINING,
    HIL_LESSON_SAVING
} hil_lesson_phase;

/* The latest lesson. It belongs to the model in memory. */
typedef struct {
    hil_lesson_phase phase;
    uint32_t outcome; /* a hil_lesson_state, once the phase is idle */
    hil_result failure;
    hil_settings settings;
    uint32_t step, patience, evaluate_every, evaluations_without_gain;
    bool has_default_steps, keeps_best;
    bool adds_classes; /* whether the store has a class that the job's dataset lacks */
    float max_drop, loss;
    float job_score, best_score; /* on the job's held-out examples, and on the taught ones */
    uint32_t best_step;          /* 0 until some weights have been accepted */
    uint64_t work_us;
    hil_saved_lesson record;              /* what will be saved */
    uint32_t erased_bytes, written_bytes; /* how far the saving has got */
    float *outputs;                       /* one prediction, and then a copy of the best weights */
} hil_lesson_run;

/* Holds an example while the host sends it, and the outputs while the host reads them. */
typedef struct {
    uint8_t *bytes;
    uint32_t received_bytes;
} hil_staging;

#endif
