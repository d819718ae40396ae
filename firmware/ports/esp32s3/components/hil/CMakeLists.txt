# esp-train-hil's library, and its port to the ESP32-S3. In a copy that `hil library` made, the
# folders hil, nn and devices are in src. In esp-train-hil's own tree they are in firmware/core.
set(root "${CMAKE_CURRENT_LIST_DIR}/src")
if(NOT EXISTS "${root}/hil")
    get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}/../../../../core" ABSOLUTE)
endif()

# ESP-IDF first reads this file in script mode, where CONFIGURE_DEPENDS is an error.
if(NOT CMAKE_BUILD_EARLY_EXPANSION)
    # The linker leaves out whatever the app does not call.
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS
         "${root}/hil/*.c" "${root}/nn/*.c" "${root}/nn/*.S" "${root}/devices/*.c"
         "${CMAKE_CURRENT_LIST_DIR}/src/esp32s3/*.c")
endif()

idf_component_register(
    SRCS ${sources}
    INCLUDE_DIRS "${root}"
    PRIV_REQUIRES esp_adc esp_app_format esp_driver_gpio esp_driver_i2c esp_driver_i2s esp_driver_uart
                  esp_driver_usb_serial_jtag esp_partition esp_psram esp_timer spi_flash)

# The source decides where a multiply and an add are fused, so that a run's bits do not depend on
# what the optimizer inlines. A warning that is new in Espressif's compiler must not cost anyone a
# build, and only -w undoes ESP-IDF's -Werror=all.
target_compile_options(${COMPONENT_LIB} PRIVATE -ffp-contract=off -fno-math-errno -w)

# Xtensa's GCC can stop with an internal error where it makes a conditional move of a float constant
# (github.com/jcmvbkbc/gcc-xtensa/issues/14), as it does in several of a model's layers at -O2.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    file(GLOB layers "${root}/nn/model/*.c")
    set_source_files_properties(${layers} PROPERTIES COMPILE_OPTIONS -fno-if-conversion)
endif()

# src/esp32s3/psram_check.c skips the test of the PSRAM on a wake from deep sleep.
if(CONFIG_TRAINER_BUSES AND CONFIG_SPIRAM_MEMTEST)
    target_link_libraries(${COMPONENT_LIB} INTERFACE
                          "-Wl,--wrap=esp_psram_extram_test" "-u __wrap_esp_psram_extram_test")
endif()
