/* The taught examples, in flash. They lie in cells, in pages of whole sectors. A new example goes
 * into the next cell of the head page, and an example is dropped by setting a mark in its cell. */
#ifndef HIL_EXAMPLE_STORE_H
#define HIL_EXAMPLE_STORE_H

#include "hil/teach.h"

/* Sets the area's page_bytes and page_count, from its capacity and example_bytes. */
void hil_examples_size_pages(hil_teaching_area *area);

/* Builds the index from the pages, and finishes whatever a power cut interrupted. */
hil_result hil_examples_open(hil_t *h);

hil_result hil_examples_add(hil_t *h, const void *example, uint32_t group, hil_receipt *receipt);
bool hil_examples_drop(hil_t *h, uint32_t position);

/* Returns the position in the index of the first example whose group is not below `group`. */
uint32_t hil_examples_first(const hil_t *h, uint32_t group);

/* The training examples come first in the index, and the held-out ones after them. */
static inline uint32_t hil_examples_training_count(const hil_t *h) {
    return hil_examples_first(h, HIL_HELDOUT_GROUP);
}

/* Counts the training examples whose number is above `number`. */
uint32_t hil_examples_count_after(const hil_t *h, uint32_t number);

/* Maps the pages. Until the next example is added, hil_examples_at() may then be called. */
bool hil_examples_map(hil_t *h);
const void *hil_examples_at(const hil_t *h, uint32_t position);

/* Returns a training example. Every class is as likely as another, however few examples it has. */
const void *hil_examples_draw(const hil_t *h, uint32_t random_bits);

bool hil_examples_read(hil_t *h, uint32_t position, uint32_t offset, void *bytes, uint32_t length);

#endif
