#ifndef CLASSIFIER_H
#define CLASSIFIER_H

#include "hil/platform.h"

/* The second has examples so large that each fills a page of the store. */
void classifier_main(const hil_platform *platform);
void wide_classifier_main(const hil_platform *platform);

/* This one also follows a microphone, and reports what it has read with the command `heard`. */
void listening_classifier_main(const hil_platform *platform);

#endif
