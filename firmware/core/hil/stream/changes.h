/* Changes to an endless job that keep what it has learned: to its settings, and to its radio. */
#ifndef HIL_CHANGES_H
#define HIL_CHANGES_H

#include "hil/stream/feed.h"

/* Returns true if the learner lists the setting `name` as changeable. */
bool hil_setting_is_changeable(const hil_stream *s, const char *name);

/* Gives the running job these settings and this checkpoint interval. They are in flash when it
 * returns HIL_OK; after a power cut, the job has all of them or none. With HIL_BAD_ARGUMENT,
 * *refused names a setting that cannot change, and nothing has changed. */
hil_result hil_change_settings(hil_stream *s, const hil_settings *settings, uint32_t checkpoint_s,
                               const char **refused);

/* Changes one setting, and queues a message that says whether it did. `bytes` has two bytes for
 * the setting's name and four for its value, as docs/reference/formats.md describes. */
void hil_change_by_downlink(hil_stream *s, const uint8_t *bytes);

/* Sends the modem these settings, and the keys unless they are NULL, and waits for its answer. A
 * job that uses the modem gives it the job's own settings again before its next transmission. */
hil_modem_outcome hil_configure_modem(hil_stream *s, hil_radio_settings settings,
                                      const hil_radio_keys *keys);

/* Gives the modem the job's own settings again, if hil_configure_modem() has replaced them. */
void hil_restore_modem(hil_stream *s);

/* Makes these the job's radio settings. The modem must have been given them. */
hil_result hil_change_radio(hil_stream *s, hil_radio_settings settings);

#endif
