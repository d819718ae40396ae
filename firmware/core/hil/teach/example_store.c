/* When the head page is full, a free page becomes the head. If that was the last free one, the next
 * page that is at most half live has its examples copied into the new head, and becomes the free
 * page. The head's header is written after the copies and names that page, so one write commits the
 * move. Pages take their turns in order, which spreads the wear. */
#include "hil/teach/example_store.h"

#include "hil/digest/crc32.h"
#include "hil/run/dataset.h"
#include "hil/run/memory.h"
#include "hil/scalar.h"
#include "hil/store/nor.h"

#define MAGIC "HILX"
/* However the examples lie, this many pages can be reused, and they share the erases. So 100
 * examples a day erase none of them more than 41,000 times in ten years. */
#define SPARE_PAGES 10u

typedef struct {
    char magic[4];
    uint32_t sequence; /* counts from 1; the page with the highest is the head */
    uint32_t replaces; /* the page whose examples were copied into this one, from 1; or 0 */
    uint32_t last_number;
    uint32_t crc;
} page_header;

typedef struct {
    uint32_t number, group;
    uint32_t crc; /* covers the two fields above, and the example that follows the header */
    uint32_t dropped_mark;
} cell_header;

static uint32_t cell_bytes(const hil_teaching_area *a) {
    return sizeof(cell_header) + a->example_bytes;
}

static uint32_t cells_per_page(const hil_teaching_area *a) {
    return (a->page_bytes - sizeof(page_header)) / cell_bytes(a);
}

static uint32_t page_at(const hil_teaching_area *a, uint32_t page) {
    return a->pages_at + page * a->page_bytes;
}

static uint32_t cell_at(const hil_teaching_area *a, uint32_t page, uint32_t cell) {
    return page_at(a, page) + sizeof(page_header) + cell * cell_bytes(a);
}

static bool lies_in(const hil_teaching_area *a, const hil_stored_example *e, uint32_t page) {
    return e->cell_at - page_at(a, page) < a->page_bytes;
}

void hil_examples_size_pages(hil_teaching_area *a) {
    uint32_t sectors =
        (uint32_t)hil_divide_up(sizeof(page_header) + cell_bytes(a), HIL_FLASH_SECTOR);
    a->page_bytes = sectors * HIL_FLASH_SECTOR;
    a->page_count = a->capacity / (cells_per_page(a) / 2 + 1) + SPARE_PAGES;
}

/* ---- The index ---- */

uint32_t hil_examples_first(const hil_t *h, uint32_t group) {
    const hil_example_store *s = &h->teaching.examples;
    uint32_t low = 0, high = s->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (s->index[middle].group < group)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint32_t group_end(const hil_t *h, uint32_t position) {
    return hil_examples_first(h, h->teaching.examples.index[position].group + 1);
}

static void insert(hil_t *h, hil_stored_example example) {
    hil_example_store *s = &h->teaching.examples;
    uint32_t first = hil_examples_first(h, example.group),
             at = hil_examples_first(h, example.group + 1);
    while (at > first && s->index[at - 1].number > example.number) at--;
    __builtin_memmove(s->index + at + 1, s->index + at, (s->count++ - at) * sizeof *s->index);
    s->index[at] = example;
}

uint32_t hil_examples_count_after(const hil_t *h, uint32_t number) {
    const hil_example_store *s = &h->teaching.examples;
    uint32_t end = hil_examples_training_count(h), count = 0;
    for (uint32_t i = 0; i < end; i++) count += s->index[i].number > number;
    return count;
}

bool hil_examples_drop(hil_t *h, uint32_t position) {
    hil_example_store *s = &h->teaching.examples;
    hil_stored_example *e = s->index + position;
    s->mapped = NULL;
    if (!hil_nor_set_mark(h, e->cell_at + offsetof(cell_header, dropped_mark))) return false;
    __builtin_memmove(e, e + 1, (--s->count - position) * sizeof *e);
    return true;
}

/* If the store is over its capacity, drops the oldest example of any of the largest groups. */
static bool trim(hil_t *h, hil_receipt *receipt) {
    const hil_example_store *s = &h->teaching.examples;
    if (s->count <= h->teaching.area.capacity) return true;
    uint32_t chosen = 0, most = 0;
    for (uint32_t first = 0, size; first < s->count; first += size) {
        size = group_end(h, first) - first;
        if (size > most || (size == most && s->index[first].number < s->index[chosen].number))
            chosen = first, most = size;
    }
    hil_stored_example dropped = s->index[chosen];
    if (!hil_examples_drop(h, chosen)) return false;
    receipt->dropped_number = dropped.number;
    receipt->dropped_class = dropped.group & ~HIL_HELDOUT_GROUP;
    return true;
}

/* ---- Reading the pages ---- */

static uint32_t page_crc(const page_header *header) {
    return hil_crc32_extend(0, header, offsetof(page_header, crc));
}

/* A page that is free, or has a torn header, is given the sequence 0. */
static bool read_page_header(hil_t *h, uint32_t page, page_header *header) {
    if (!h->platform.flash_read(page_at(&h->teaching.area, page), header, sizeof *header))
        return false;
    if (__builtin_memcmp(header->magic, MAGIC, 4) != 0 || header->crc != page_crc(header))
        header->sequence = 0;
    return true;
}

typedef enum { CELL_BLANK, CELL_TORN, CELL_WHOLE, CELL_UNREADABLE } cell_state;

static bool is_erased(const void *bytes, uint32_t length) {
    for (uint32_t i = 0; i < length; i++)
        if (((const uint8_t *)bytes)[i] != 0xFF) return false;
    return true;
}

static cell_state read_cell(hil_t *h, uint32_t at, cell_header *header) {
    uint32_t total = h->teaching.area.example_bytes;
    if (!h->platform.flash_read(at, header, sizeof *header)) return CELL_UNREADABLE;
    if (header->dropped_mark == 0) return CELL_WHOLE; /* only a whole cell is ever dropped */
    bool blank = is_erased(header, sizeof *header);
    uint32_t crc = hil_crc32_extend(0, header, offsetof(cell_header, crc));
    for (uint32_t done = 0; done < total; done += HIL_NOR_PIECE_BYTES) {
        _Alignas(4) uint8_t piece[HIL_NOR_PIECE_BYTES];
        uint32_t length = hil_min(sizeof piece, total - done);
        if (!h->platform.flash_read(at + sizeof *header + done, piece, length))
            return CELL_UNREADABLE;
        blank = blank && is_erased(piece, length);
        crc = hil_crc32_extend(crc, piece, length);
    }
    hil_yield(h);
    return blank ? CELL_BLANK : crc == header->crc ? CELL_WHOLE : CELL_TORN;
}

static bool index_page(hil_t *h, uint32_t page) {
    const hil_teaching_area *a = &h->teaching.area;
    hil_example_store *s = &h->teaching.examples;
    for (uint32_t cell = 0; cell < cells_per_page(a); cell++) {
        cell_header header;
        uint32_t at = cell_at(a, page, cell);
        cell_state state = read_cell(h, at, &header);
        /* A cell that is left out may be erased, so rule out a bit that was misread. */
        if (state == CELL_TORN) state = read_cell(h, at, &header);
        if (state == CELL_UNREADABLE) return false;
        if (state != CELL_BLANK && page == s->head) s->head_cells_used = cell + 1;
        if (state != CELL_WHOLE) continue;
        s->last_number = hil_max(s->last_number, header.number);
        if (header.dropped_mark == 0) continue;
        if (s->count > a->capacity && !trim(h, &(hil_receipt){0})) return false;
        insert(h, (hil_stored_example){header.number, header.group, at});
    }
    return true;
}

static void adopt_head(hil_example_store *s, uint32_t page, const page_header *header) {
    s->head = page;
    s->head_sequence = header->sequence;
    s->head_replaces = header->replaces;
    s->last_number = header->last_number;
}

hil_result hil_examples_open(hil_t *h) {
    const hil_teaching_area *a = &h->teaching.area;
    hil_example_store *s = &h->teaching.examples;
    /* An example is added before another is dropped for it, so the index holds one more. */
    s->index = hil_memory_take_large(h, (a->capacity + 1) * sizeof *s->index);
    if (!s->index) return HIL_NO_MEMORY;
    page_header header;
    for (uint32_t page = 0; page < a->page_count; page++) {
        if (!read_page_header(h, page, &header)) return HIL_FLASH;
        if (header.sequence > s->head_sequence) adopt_head(s, page, &header);
    }
    for (uint32_t page = 0; page < a->page_count; page++) {
        if (!read_page_header(h, page, &header)) return HIL_FLASH;
        if (header.sequence && page + 1 != s->head_replaces && !index_page(h, page))
            return HIL_FLASH;
    }
    trim(h, &(hil_receipt){0}); /* If this write fails, the next addition tries it again. */
    return HIL_OK;
}

/* ---- Adding ---- */

static uint32_t live_cells(const hil_t *h, uint32_t page) {
    const hil_example_store *s = &h->teaching.examples;
    uint32_t count = 0;
    for (uint32_t i = 0; i < s->count; i++) count += lies_in(&h->teaching.area, s->index + i, page);
    return count;
}

/* Chooses the page for the new head, and the page that it replaces, which counts from 1. */
static bool choose_pages(hil_t *h, uint32_t *target, uint32_t *replaces) {
    const hil_teaching_area *a = &h->teaching.area;
    const hil_example_store *s = &h->teaching.examples;
    uint32_t free_count = s->head_replaces ? 1 : 0;
    *target = s->head_replaces - 1;
    *replaces = 0;
    for (uint32_t page = 0; page < a->page_count && !s->head_replaces; page++) {
        page_header header;
        if (!read_page_header(h, page, &header)) return false;
        if (!header.sequence && !live_cells(h, page) && free_count++ == 0) *target = page;
    }
    for (uint32_t i = 1; free_count == 1 && i < a->page_count && !*replaces; i++) {
        uint32_t page = (*target + i) % a->page_count;
        if (live_cells(h, page) <= cells_per_page(a) / 2) *replaces = page + 1;
    }
    return free_count > 1 || *replaces;
}

static bool copy_cell(hil_t *h, uint32_t from, uint32_t to) {
    uint32_t total = cell_bytes(&h->teaching.area);
    for (uint32_t done = 0; done < total; done += HIL_NOR_PIECE_BYTES) {
        _Alignas(4) uint8_t piece[HIL_NOR_PIECE_BYTES];
        uint32_t length = hil_min(sizeof piece, total - done);
        if (!h->platform.flash_read(from + done, piece, length) ||
            !hil_nor_write(h, to + done, piece, length))
            return false;
    }
    cell_header header;
    return read_cell(h, to, &header) == CELL_WHOLE;
}

static bool start_page(hil_t *h) {
    const hil_teaching_area *a = &h->teaching.area;
    hil_example_store *s = &h->teaching.examples;
    uint32_t target, replaces, copied = 0;
    if (!choose_pages(h, &target, &replaces) ||
        !hil_nor_erase(h, page_at(a, target), a->page_bytes))
        return false;
    for (hil_stored_example *e = s->index; replaces && e < s->index + s->count; e++)
        if (lies_in(a, e, replaces - 1) && !copy_cell(h, e->cell_at, cell_at(a, target, copied++)))
            return false;
    page_header header = {{0}, s->head_sequence + 1, replaces, s->last_number, 0};
    __builtin_memcpy(header.magic, MAGIC, sizeof header.magic);
    header.crc = page_crc(&header);
    if (!hil_nor_write(h, page_at(a, target), &header, sizeof header)) return false;
    adopt_head(s, target, &header);
    s->head_cells_used = 0;
    for (hil_stored_example *e = s->index; replaces && e < s->index + s->count; e++)
        if (lies_in(a, e, replaces - 1)) e->cell_at = cell_at(a, target, s->head_cells_used++);
    return true;
}

hil_result hil_examples_add(hil_t *h, const void *example, uint32_t group, hil_receipt *receipt) {
    const hil_teaching_area *a = &h->teaching.area;
    hil_example_store *s = &h->teaching.examples;
    s->mapped = NULL;
    if (!trim(h, receipt)) return HIL_FLASH;
    if ((!s->head_sequence || s->head_cells_used == cells_per_page(a)) && !start_page(h))
        return HIL_FLASH;
    uint32_t at = cell_at(a, s->head, s->head_cells_used++);
    cell_header header = {.number = ++s->last_number, .group = group};
    header.crc = hil_crc32_extend(hil_crc32_extend(0, &header, offsetof(cell_header, crc)), example,
                                  a->example_bytes);
    if (!hil_nor_write(h, at + sizeof header, example, a->example_bytes) ||
        !hil_nor_write(h, at, &header, offsetof(cell_header, dropped_mark)))
        return HIL_FLASH;
    insert(h, (hil_stored_example){header.number, group, at});
    receipt->number = header.number;
    trim(h, receipt); /* If this write fails, the example is stored all the same. */
    return HIL_OK;
}

/* ---- Using the examples ---- */

bool hil_examples_map(hil_t *h) {
    const hil_teaching_area *a = &h->teaching.area;
    hil_example_store *s = &h->teaching.examples;
    if (!s->mapped && h->platform.flash_map)
        s->mapped = hil_dataset_map_beside(h, a->pages_at, a->page_count * a->page_bytes);
    return s->mapped != NULL;
}

const void *hil_examples_at(const hil_t *h, uint32_t position) {
    const hil_example_store *s = &h->teaching.examples;
    return s->mapped + (s->index[position].cell_at - h->teaching.area.pages_at) +
           sizeof(cell_header);
}

const void *hil_examples_draw(const hil_t *h, uint32_t random_bits) {
    uint32_t end = hil_examples_training_count(h), classes = 0, first = 0;
    for (uint32_t at = 0; at < end; at = group_end(h, at)) classes++;
    for (uint32_t skip = random_bits % classes; skip > 0; skip--) first = group_end(h, first);
    return hil_examples_at(h, first + random_bits / classes % (group_end(h, first) - first));
}

bool hil_examples_read(hil_t *h, uint32_t position, uint32_t offset, void *bytes, uint32_t length) {
    uint32_t at = h->teaching.examples.index[position].cell_at + sizeof(cell_header);
    return h->platform.flash_read(at + offset, bytes, length);
}
