cmake_minimum_required(VERSION 3.22)
project(gemmsmith VERSION 0.1.0 LANGUAGES C CXX)

option(GEMMSMITH_BUILD_COMMAND "Build the gemmsmith command" ${PROJECT_IS_TOP_LEVEL})
option(GEMMSMITH_BUILD_BLAS "Build the drop-in BLAS" ${PROJECT_IS_TOP_LEVEL})
option(GEMMSMITH_BUILD_PYTHON "Build the Python package" OFF)
option(GEMMSMITH_BUILD_TESTS "Build the tests and examples" OFF)
option(GEMMSMITH_SANITIZE_TESTS "Also run the tests under sanitizers, which builds the library twice more" OFF)
option(GEMMSMITH_INSTALL "Add the rules of cmake --install" ${PROJECT_IS_TOP_LEVEL})
option(GEMMSMITH_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# The loader cannot tell the origin where /proc is not mounted, as in a bare chroot.
set(CMAKE_BUILD_RPATH "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

find_package(Threads REQUIRED)
include(cmake/dependencies.cmake)

# Link this to the project's own targets only, so that downloaded code is not held to our warnings.
add_library(gemmsmith_options INTERFACE)
target_compile_options(gemmsmith_options INTERFACE
  -Wall -Wextra -Wshadow $<$<BOOL:${GEMMSMITH_WARNINGS_AS_ERRORS}>:-Werror>
  # Results must not depend on where the compiler chooses to fuse.
  -ffp-contract=off
  # g++ 12 reports overlaps inside std::string that cannot happen.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

# Most files take far longer to read their headers than to compile, so those of one folder are compiled as one. Names in
# their unnamed namespaces must therefore differ. A file with options of its own stays apart.
function(gemmsmith_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    if(source MATCHES "([a-z]+)/[a-z0-9_]+\.cpp$")
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${CMAKE_MATCH_1})
    endif()
  endforeach()
endfunction()

add_subdirectory(src)
if(GEMMSMITH_BUILD_BLAS)
  add_subdirectory(blas)
endif()
if(GEMMSMITH_BUILD_COMMAND OR GEMMSMITH_BUILD_PYTHON OR GEMMSMITH_BUILD_TESTS)
  add_subdirectory(workload)
endif()
if(GEMMSMITH_BUILD_COMMAND OR GEMMSMITH_BUILD_TESTS)
  add_subdirectory(oracle)
  add_subdirectory(cli)
endif()
if(GEMMSMITH_BUILD_PYTHON OR GEMMSMITH_BUILD_TESTS)
  add_subdirectory(python)
endif()
if(GEMMSMITH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(GEMMSMITH_INSTALL)
  include(cmake/install.cmake)
endif()
