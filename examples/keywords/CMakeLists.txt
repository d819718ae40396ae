cmake_minimum_required(VERSION 3.22)

# In a copy of this folder, `hil library` puts the library in components/hil.
if(NOT EXISTS "${CMAKE_CURRENT_LIST_DIR}/components/hil")
    set(EXTRA_COMPONENT_DIRS "${CMAKE_CURRENT_LIST_DIR}/../../firmware/ports/esp32s3/components/hil")
endif()

include($ENV{IDF_PATH}/tools/cmake/project.cmake)
project(keywords)
