/* Lets an app that trains or is taught follow a sensor in its own loop. The library reads the
 * sensor into the app's buffer whenever it yields, so no sample is lost during a step or a write to
 * flash. A host can send a recording in the sensor's place. docs/teaching.md is the manual.
 *
 *     static int16_t buffer[8000];
 *     static hil_sensor_reader reader;
 *     const hil_stream_plan plan = {.channels = 1, .rate_hz = 8000, .sensor = &hil_inmp441};
 *     hil_open_sensor(&hil, &reader, hil_port_buses(), plan, buffer, 8000);
 *     for (;;) {
 *         hil_poll(&hil);
 *         while (hil_read_sensor(&hil, counts, 160, &gap)) hear(counts, gap);
 *     }
 */
#ifndef HIL_SENSOR_READER_H
#define HIL_SENSOR_READER_H

#include "hil/stream.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HIL_NO_CLASS (-1)
#define HIL_MAX_ANNOUNCEMENTS 8u

/* The fields are private. */
typedef struct {
    hil_attachment attachment;
    const hil_buses *buses;
    hil_stream_plan plan;
    int16_t *buffer;
    uint32_t capacity, first, end; /* in frames; those from `first` to `end` are unread */
    uint32_t settling_frames, wanted_frames;
    uint64_t due_ms;
    bool started, replaying;
    bool gap_before, gap_after; /* whether frames are missing before and after the unread ones */
    uint32_t gaps, gaps_told;   /* how often the sensor's samples were lost since boot */
    uint64_t busy_since_us, work_us; /* the app's own time on the frames that it has read */
    uint32_t position;               /* the frames that it has read of this recording */
    int32_t label;
    uint32_t announced_count;
    struct {
        uint32_t position;
        int32_t class_number;
    } announced[HIL_MAX_ANNOUNCEMENTS]; /* those that the host has yet to fetch */
} hil_sensor_reader;

/* Call this after hil_init(). The buffer must be in internal RAM, and hold the frames that arrive
 * during the longest hil_poll(). Returns false if the sensor cannot run at the plan's rate. */
bool hil_open_sensor(hil_t *hil, hil_sensor_reader *reader, const hil_buses *buses,
                     hil_stream_plan plan, int16_t *buffer, uint32_t buffer_frames);

/* Takes the oldest `frames` frames, or returns false if there are not that many yet. It sets *gap
 * if they do not follow the frames before them, because samples were lost or a recording began. */
bool hil_read_sensor(hil_t *hil, int16_t *counts, uint32_t frames, bool *gap);

/* ---- For an app that classifies what it senses. `hil replay` teaches and tests it by these. ----
 */

/* Returns the class that the command `label class=N` has given to the next thing that is sensed, or
 * HIL_NO_CLASS. Each label is returned once. */
int32_t hil_take_label(hil_t *hil);

/* Tells the host, or a person at a terminal, what was recognized. HIL_NO_CLASS is "unknown". */
void hil_announce(hil_t *hil, int32_t class_number);

#ifdef __cplusplus
}
#endif

#endif
