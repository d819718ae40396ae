#include "hil/stream/live_commands.h"

#include "hil/protocol/link.h"
#include "hil/run/model.h"
#include "hil/store/job.h"
#include "hil/store/manifest.h"
#include "hil/store/slot.h"
#include "hil/stream/journal.h"
#include "hil/stream/live.h"
#include "hil/stream/outbox.h"
#include "hil/stream/radio.h"
#include "hil/stream/sampler.h"

#define PIECE_BYTES 512u

static void put_radio(hil_stream *s) {
    hil_t *h = &s->hil;
    const hil_journal *j = &s->live.journal;
    hil_put_word(h, "region", hil_region_name(j->radio.region));
    hil_put_uint(h, "sf", j->radio.spreading_factor);
    hil_put_uint(h, "sub_band", j->radio.sub_band);
    hil_put_word(h, "outcome", hil_modem_outcome_name(j->outcome));
    hil_put_uint(h, "must_join", j->must_join != 0);
    hil_put_uint(h, "acknowledged_s", hil_to_local_s(s, j->acknowledged_s));
    bool idle = s->live.radio.task == HIL_RADIO_IDLE;
    hil_put_uint(h, "transmit_s", hil_to_local_s(s, idle ? hil_radio_due_s(s) : hil_now_s(s)));
    hil_put_uint(h, "transmissions", j->transmissions);
    hil_put_uint(h, "airtime_ms", j->airtime_ms);
    hil_put_hex(h, "last_uplink", j->last_uplink.bytes, j->last_uplink.length);
    hil_uplink waiting[HIL_OUTBOX_ALARMS];
    for (uint32_t i = 0; i < j->waiting; i++) waiting[i] = hil_outbox_uplink(s, i);
    hil_put_base64(h, "data", waiting, j->waiting * sizeof waiting[0]);
}

hil_result hil_answer_live(hil_t *h, hil_request *r) {
    hil_stream *s = hil_stream_of(h);
    const hil_live *live = &s->live;
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (hil_store_job_state(h) != HIL_JOB_ENDLESS || !s->config.buses)
        return hil_store_job_error(h);
    const char *phase = live->running ? hil_feed_phase(s) : "failed";
    bool sensor_answers = hil_sampler_sensor_answers(s);
    hil_put_word(h, "phase", phase);
    hil_put_word(h, "error", hil_result_name(live->failure));
    hil_put_uint(h, "sensor", sensor_answers);
    if (live->running) {
        hil_put_uint(h, "frames", live->sampler.fed_frames);
        hil_put_base64(h, "last_frame", live->sampler.last_frame, s->plan.channels * sizeof(float));
        hil_put_real(h, "unit", s->plan.sensor->unit);
    }
    hil_put_uint(h, "time_s", hil_local_s(s));
    hil_put_uint(h, "deployed_s", live->journal.deployed_s);
    hil_put_uint(h, "saved_s", hil_saved_s(s));
    hil_put_uint(h, "checkpoints", h->store.saved.sequence);
    hil_put_uint(h, "checkpoint_s", h->store.manifest.options.checkpoint_every);
    uint32_t slots = hil_slot_count(&h->store.manifest) - (h->store.amendment.kept_slot != 0);
    hil_put_uint(h, "ten_year_s", hil_ten_year_interval_s(slots));
    hil_checkpoint kept;
    bool has_kept = hil_store_read_kept(h, &kept);
    hil_put_uint(h, "restarted_s",
                 has_kept
                     ? live->journal.deployed_s + hil_saturated(kept.progress.elapsed_us / 1000000)
                     : 0);
    hil_put_uint(h, "power_cuts", live->journal.power_cuts);
    hil_put_uint(h, "gaps", live->journal.gaps);
    hil_put_uint(h, "alarms", live->journal.alarms);
    hil_put_uint(h, "troubles", live->journal.fault_flags);
    const hil_sleep *sleep = s->config.buses->sleep;
    hil_sleep_ledger ledger = sleep ? *sleep->ledger : (hil_sleep_ledger){0};
    hil_put_uint(h, "awake_ms", ledger.awake_ms);
    hil_put_uint(h, "asleep_ms", ledger.asleep_ms);
    hil_put_uint(h, "awake_airtime_ms", ledger.awake_airtime_ms);
    put_radio(s);
    return HIL_OK;
}

static void notice_export(hil_stream *s) {
    s->live.being_exported = true;
    s->live.exported_at_ms = s->hil.platform.uptime_ms();
}

hil_result hil_answer_save(hil_t *h, hil_request *r) {
    hil_stream *s = hil_stream_of(h);
    bool wants_kept = hil_arg_flag(r, "kept");
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_result result = !s->live.running ? HIL_NO_JOB : wants_kept ? HIL_OK : hil_live_save(s);
    if (result != HIL_OK) return result;
    hil_checkpoint checkpoint = h->store.saved;
    uint32_t slot = wants_kept ? hil_store_read_kept(h, &checkpoint) : h->store.saved_at;
    if (slot == 0) return HIL_NO_CHECKPOINT;
    notice_export(s);
    hil_put_uint(h, "step", checkpoint.progress.step);
    hil_put_uint(h, "us", checkpoint.checkpoint_us);
    hil_put_uint(h, "slot", slot);
    hil_put_uint(h, "crc", checkpoint.arrays_crc);
    return HIL_OK;
}

/* The host reads a checkpoint, because the live state changes faster than it can be sent. */
hil_result hil_answer_saved(hil_t *h, hil_request *r) {
    uint32_t slot = hil_arg_needed_uint(r, "slot", 0, h->identity.store_bytes);
    uint32_t array = hil_arg_uint(r, "array", 0, HIL_MAX_ARRAYS - 1, HIL_WEIGHTS);
    uint32_t total = hil_array_bytes(h, array), offset = hil_arg_needed_uint(r, "offset", 0, total);
    hil_arg_check(r, "slot", slot + hil_slot_bytes(&h->model.plan) <= h->identity.store_bytes);
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK) return result;
    notice_export(hil_stream_of(h));
    uint8_t bytes[PIECE_BYTES];
    uint32_t length = hil_min(sizeof bytes, total - offset);
    if (!hil_nor_read(h, slot + (uint32_t)hil_slot_array_at(&h->model.plan, array) + offset, bytes,
                      length))
        return HIL_FLASH;
    hil_put_base64(h, "data", bytes, length);
    return HIL_OK;
}
