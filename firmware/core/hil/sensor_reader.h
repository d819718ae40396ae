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
 *         while ((frames = hil_read_sensor(&hil, counts, 160, &gap))) hear(counts, frames, gap);
 *     }
 */
#ifndef HIL_SENSOR_READER_H
#define HIL_SENSOR_READER_H

#include "hil/stream.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The fields are private. */
typedef struct {
    hil_attachment attachment;
    const hil_buses *buses;
    hil_stream_plan plan;
    int16_t *buffer;
    uint32_t capacity, first, end; /* in frames; those from `first` to `end` are unread */
    uint32_t settling_frames;
    uint64_t due_ms;
    bool started, replaying;
    bool gap_before, gap_after; /* whether frames are missing before and after the unread ones */
    uint32_t gaps;              /* how often the sensor's samples were lost since boot */
} hil_sensor_reader;

/* Call this after hil_init(). The buffer must be in internal RAM, and hold the frames that arrive
 * during the longest hil_poll(). Returns false if the sensor cannot run at the plan's rate. */
bool hil_open_sensor(hil_t *hil, hil_sensor_reader *reader, const hil_buses *buses,
                     hil_stream_plan plan, int16_t *buffer, uint32_t buffer_frames);

/* Takes up to `most_frames` of the oldest frames, and returns their number. It sets *gap to whether
 * they fail to follow the frames before them, because samples were lost or a recording began. */
uint32_t hil_read_sensor(hil_t *hil, int16_t *counts, uint32_t most_frames, bool *gap);

#ifdef __cplusplus
}
#endif

#endif
