# A project that takes gemmsmith in with add_subdirectory, and builds it under the sanitizers named by SANITIZE.
cmake_minimum_required(VERSION 3.22)
project(embedding LANGUAGES C CXX)

set(root "${PROJECT_SOURCE_DIR}/../..")
add_compile_options(-fsanitize=${SANITIZE} -fno-sanitize-recover=all -g1)
add_link_options(-fsanitize=${SANITIZE})
add_subdirectory("${root}" gemmsmith)

foreach(source IN ITEMS matmul.c plan.cpp)
  string(MAKE_C_IDENTIFIER "${source}" name)
  add_executable(${name} "${root}/examples/${source}")
  target_link_libraries(${name} PRIVATE gemmsmith::gemmsmith)
endforeach()

# The rest is for tests/sanitizers.cmake, and keeps this build short.
add_library(insides STATIC $<TARGET_OBJECTS:gemmsmith_objects>)
set_property(SOURCE "${root}/src/cpu/kernels/avx512.cpp" "${root}/src/cpu/kernels/avx512_direct.cpp"
  TARGET_DIRECTORY gemmsmith_objects
  APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all)
