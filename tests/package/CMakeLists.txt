# A project that uses an installed gemmsmith, in one language.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES ${LANGUAGE})

find_package(gemmsmith 0.1 REQUIRED)
add_executable(example "${EXAMPLE}")
target_link_libraries(example PRIVATE gemmsmith::gemmsmith)
if(NOT TARGET gemmsmith::blas)
  message(FATAL_ERROR "the package lacks gemmsmith::blas")
endif()
