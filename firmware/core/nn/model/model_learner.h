/* What the learner of model.h shares with its serial commands. */
#ifndef NN_MODEL_MODEL_LEARNER_H
#define NN_MODEL_MODEL_LEARNER_H

#include "hil/command.h"
#include "model.h"

/* The meter and the probes are valid only while the job has a model. */
typedef struct {
    const nn_model *model;
    const nn_meter *meter;
    const nn_output_sums *probes; /* NULL until a step has filled them */
} nn_model_records;

nn_model_records nn_model_inspect(void);

/* Runs the model on one input, and returns its outputs, which last until the next pass. */
const float *nn_model_infer(const void *input);

extern const hil_command nn_model_commands[];

#endif
