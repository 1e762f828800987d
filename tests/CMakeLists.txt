include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp harness/*.cpp)
add_executable(gemmsmith_tests ${sources} ../cli/npy.cpp ../cli/output.cpp)
target_link_libraries(gemmsmith_tests PRIVATE gemmsmith_objects gemmsmith_oracle gemmsmith_workload gemmsmith_googletest
  gemmsmith_json gemmsmith_options)
# The work is done in the library and the reference, so optimising the tests would only slow the build.
target_compile_options(gemmsmith_tests PRIVATE -O0)
gemmsmith_compile_by_folder(gemmsmith_tests 1)
# The stand-in's vectors are wider than the registers, and no function that passes them leaves its file.
set_source_files_properties(harness/stand_in.cpp PROPERTIES COMPILE_OPTIONS -Wno-psabi)

find_path(GEMMSMITH_CUDA_HEADERS cublasLt.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
# NVIDIA's headers define common words as macros.
set_source_files_properties(cuda/abi_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(GEMMSMITH_CUDA_HEADERS)
  target_include_directories(gemmsmith_tests SYSTEM PRIVATE "${GEMMSMITH_CUDA_HEADERS}")
endif()

gtest_discover_tests(gemmsmith_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 900)

# Only the newest instruction set lends its direct and dot kernels, so with AVX-512 these would never run.
add_test(NAME capped_at_avx2
  COMMAND gemmsmith_tests
    --gtest_filter=In/CpuDirect.*:CpuTransposingTiles.*:CpuDots.*:CpuInt8.*:CpuNibbles.*:CpuWidening.*:CpuVectors.*:FloatingPointFlags.*:On/RandomProblems*cpu)
set_tests_properties(capped_at_avx2 PROPERTIES ENVIRONMENT GEMMSMITH_ISA=avx2)
add_test(NAME portable_vectors COMMAND gemmsmith_tests --gtest_filter=CpuVectors.*)
set_tests_properties(portable_vectors PROPERTIES ENVIRONMENT GEMMSMITH_ISA=portable)

add_test(NAME a_filter_that_matches_nothing_fails COMMAND gemmsmith_tests --gtest_filter=Schedule.*:NoSuchSuite.*)
set_tests_properties(a_filter_that_matches_nothing_fails PROPERTIES WILL_FAIL ON)

add_library(old_cuda_driver SHARED harness/old_cuda_driver.c)
set_target_properties(old_cuda_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY old-driver)
add_test(NAME nvrtc_too_new_for_the_driver COMMAND gemmsmith_tests --gtest_filter=Nvrtc.PassesCompileForTheOldestGpu)
set_tests_properties(nvrtc_too_new_for_the_driver PROPERTIES
  ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/old-driver"
  PASS_REGULAR_EXPRESSION "too new for a driver of CUDA 11" SKIP_REGULAR_EXPRESSION "was not found")

if(GEMMSMITH_SANITIZE_TESTS)
  include(sanitizers.cmake)
endif()

find_file(GEMMSMITH_OCLGRIND liboclgrind-rt-icd.so PATHS /usr/lib/oclgrind)
if(GEMMSMITH_OCLGRIND)
  # It reports a fault only in its output. Inlining would leave an intrinsic that it does not know.
  add_test(NAME oclgrind COMMAND gemmsmith_tests --gtest_filter=OpenclSample.*)
  add_test(NAME oclgrind_finds_a_planted_race
    COMMAND gemmsmith_tests --gtest_filter=OpenclSample.DISABLED_* --gtest_also_run_disabled_tests)
  set_tests_properties(oclgrind PROPERTIES FAIL_REGULAR_EXPRESSION "data race|Invalid|divergence|FATAL|SKIPPED")
  set_tests_properties(oclgrind_finds_a_planted_race PROPERTIES PASS_REGULAR_EXPRESSION "data race")
  set_tests_properties(oclgrind oclgrind_finds_a_planted_race PROPERTIES ENVIRONMENT
    "OCL_ICD_VENDORS=${GEMMSMITH_OCLGRIND};OCLGRIND_DATA_RACES=1;OCLGRIND_BUILD_OPTIONS=-cl-opt-disable -Dalways_inline=noinline")
else()
  message(WARNING "gemmsmith: Oclgrind is not installed, so the OpenCL kernels are not checked for races")
endif()

add_executable(write_kernel_variants lint/write_kernel_variants.cpp harness/cuda_variants.cpp harness/forms.cpp
  harness/formulas.cpp harness/expert_forms.cpp)
target_link_libraries(write_kernel_variants PRIVATE gemmsmith_objects gemmsmith_fmt gemmsmith_options)
target_include_directories(write_kernel_variants PRIVATE "${PROJECT_SOURCE_DIR}")
gemmsmith_compile_by_folder(write_kernel_variants 1)
target_compile_options(write_kernel_variants PRIVATE -O0)

add_library(test_blas_plain MODULE command/test_blas.c)
add_library(test_blas_wrong MODULE command/test_blas.c)
target_compile_definitions(test_blas_plain PRIVATE SKIPPED_STEPS=0)
target_compile_definitions(test_blas_wrong PRIVATE SKIPPED_STEPS=1)

find_package(Python COMPONENTS Interpreter QUIET)
if(Python_FOUND)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import numpy, pytest" RESULT_VARIABLE lacks_packages ERROR_QUIET)
endif()
if(Python_FOUND AND NOT lacks_packages)
  foreach(folder IN ITEMS command blas docs instruction_sets layering package)
    add_test(NAME ${folder}
      COMMAND "${Python_EXECUTABLE}" -B -m pytest -q -rs -p no:cacheprovider "${CMAKE_CURRENT_SOURCE_DIR}/${folder}")
    set_tests_properties(${folder} PROPERTIES COST 80 ENVIRONMENT "GEMMSMITH_BUILD=${PROJECT_BINARY_DIR}")
  endforeach()
else()
  message(WARNING "gemmsmith: the tests written in Python are skipped, because they need numpy and pytest")
endif()

if(TARGET gemmsmith_python)
  add_test(NAME python
    COMMAND "${Python_EXECUTABLE}" -m pytest -q -rs -p no:cacheprovider "${CMAKE_CURRENT_SOURCE_DIR}/python")
  set_tests_properties(python PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python" COST 100)
endif()
