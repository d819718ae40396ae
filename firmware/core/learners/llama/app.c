#include "app.h"

#include "console.h"
#include "hil/app_kind.h"

#define IDLE_WAIT_MS 20u

generator llama_generator;

static const char *boot(hil_t *hil) {
    llama_generator_init(&llama_generator, hil);
    const char *kernels = nn_kernels_boot(&llama_generator.platform);
    return llama_selftest_row_kernels(&llama_generator.platform, 1, NULL).passed ? kernels
                                                                                 : "fallback";
}

void llama_main(const hil_platform *platform) {
    static const hil_learner learner = {.name = "llama", .boot = boot, .commands = llama_commands};
    static hil_t hil;
    const hil_config config = {&learner, llama_console_open(platform), IDLE_WAIT_MS};
    hil_init_as(&hil, &config, &hil_command_app);
    llama_generator_load(&llama_generator, (loading){0});
    llama_console_greet(&llama_generator);
    for (;;) {
        hil_poll(&hil);
        llama_console_answer(&llama_generator);
    }
}
