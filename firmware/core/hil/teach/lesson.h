/* Runs a lesson in the background: it trains, judges the result, and saves it or goes back. */
#ifndef HIL_LESSON_H
#define HIL_LESSON_H

#include "hil/teach.h"

/* Returns HIL_OK if a finished job is loaded, and gives it its taught weights if it lacks them. */
hil_result hil_teaching_ready(hil_t *h);

/* Teaching must be ready, and no lesson may be running. */
hil_result hil_lesson_begin(hil_t *h, hil_lesson lesson);

/* Makes a lesson that has just begun save the weights as they are, so that the examples in the
 * store no longer count as new. */
void hil_lesson_skip_training(hil_t *h);

/* Ends the lesson, if there is one. The caller must then restore the weights. */
void hil_lesson_abandon(hil_t *h);

static inline bool hil_lesson_is_running(const hil_t *h) {
    return h->model.lesson.phase != HIL_LESSON_IDLE;
}

/* Runs one training step with any evaluation that is due, or one small step of saving. */
void hil_lesson_poll(hil_t *h);

#endif
