#include "hil/stream/journal.h"

#include "hil/store/nor.h"
#include "hil/store/places.h"
#include "hil/stream/downlinks.h"
#include "hil/stream/uplink.h"

#define MAGIC "HILE"
#define VERSION 1u
#define RECORDS ((HIL_FLASH_BLOCK - HIL_STORE_JOURNAL_AT) / HIL_NOR_RECORD_BYTES)
#define RECORDS_PER_SECTOR (HIL_FLASH_SECTOR / HIL_NOR_RECORD_BYTES)
#define RETRY_S 60u

_Static_assert(sizeof(hil_journal) == 244 && sizeof(hil_journal) <= HIL_NOR_RECORD_BODY_BYTES,
               "docs/reference/formats.md fixes the journal");

static uint32_t place_of(uint32_t index) {
    return HIL_STORE_JOURNAL_AT + index * HIL_NOR_RECORD_BYTES;
}

static bool is_usable(const hil_journal *j) {
    bool usable = j->waiting <= HIL_OUTBOX_ALARMS && j->radio.region <= HIL_AS923 &&
                  (j->radio.region == HIL_NO_RADIO || j->radio.spreading_factor >= 7) &&
                  j->radio.spreading_factor <= 12 && j->outcome <= HIL_MODEM_NO_ROOM &&
                  j->last_uplink.length <= HIL_UPLINK_BYTES;
    for (uint32_t i = 0; i < HIL_OUTBOX_ALARMS; i++)
        usable &= j->outbox[i].length <= HIL_MESSAGE_BYTES;
    return usable;
}

/* Reads the ring backwards, and each record's sequence number first, so that a wake from sleep has
 * to check only a few records in full. */
hil_record_state hil_journal_read(hil_stream *s) {
    hil_t *h = &s->hil;
    uint32_t newest = 0;
    s->live.journal_index = RECORDS - 1;
    for (uint32_t index = RECORDS; index-- > 0;) {
        uint32_t sequence;
        if (!h->platform.flash_read(place_of(index) + offsetof(hil_record, body), &sequence,
                                    sizeof sequence))
            return HIL_RECORD_UNREADABLE;
        if (sequence <= newest || sequence == UINT32_MAX) continue;
        hil_record record;
        hil_journal journal;
        hil_record_state state = hil_record_read(h, place_of(index), MAGIC, VERSION, &record);
        if (state == HIL_RECORD_ABSENT) continue;
        if (state != HIL_RECORD_VALID) return state;
        __builtin_memcpy(&journal, record.body, sizeof journal);
        if (!is_usable(&journal)) return HIL_RECORD_UNKNOWN_VERSION;
        s->live.journal = journal;
        s->live.journal_index = index;
        newest = sequence;
    }
    return newest ? HIL_RECORD_VALID : HIL_RECORD_ABSENT;
}

/* If a power cut has torn a record's place, the write fails to read back and the next place is
 * tried. The tries stop well before they reach the newest record's own sector. */
static bool append(hil_stream *s) {
    hil_live *live = &s->live;
    for (uint32_t ahead = 1; ahead <= 2 * RECORDS_PER_SECTOR; ahead++) {
        uint32_t index = (live->journal_index + ahead) % RECORDS;
        if (index % RECORDS_PER_SECTOR == 0 &&
            !hil_nor_erase(&s->hil, place_of(index), HIL_FLASH_SECTOR))
            continue;
        hil_record record = {.version = VERSION};
        live->journal.sequence++;
        __builtin_memcpy(record.body, &live->journal, sizeof live->journal);
        if (!hil_record_write(&s->hil, place_of(index), MAGIC, &record)) continue;
        live->journal_index = index;
        return true;
    }
    return false;
}

bool hil_journal_write(hil_stream *s) {
    hil_live *live = &s->live;
    hil_downlinks_advance(&live->journal, hil_now_s(s));
    bool written = append(s);
    live->journal_due_s = written ? UINT32_MAX : live->journal.time_s + RETRY_S;
    if (!written) live->journal.fault_flags |= HIL_FLASH_FAILED;
    return written;
}
