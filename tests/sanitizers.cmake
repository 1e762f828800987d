# Links the tests' own objects to copies of the library that are built under sanitizers, and runs those that suit each.
include(ExternalProject)

# `report` is what the sanitizer must say of the fault that sanitizer_test.cpp plants for it. Further arguments are
# sources, which are sanitized too.
function(add_sanitized_tests name sanitizers problems report filters)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  ExternalProject_Add(${name}_library SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/embedding" BINARY_DIR "${folder}"
    CMAKE_ARGS "-DSANITIZE=${sanitizers}" "-DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}"
               "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
    BUILD_ALWAYS ON BUILD_BYPRODUCTS "${folder}/libinsides.a" INSTALL_COMMAND "")

  set(tests gemmsmith_tests_${name})
  add_executable(${tests} ${ARGN} "$<FILTER:$<TARGET_OBJECTS:gemmsmith_tests>,EXCLUDE,unity_cli_>")
  gemmsmith_compile_by_folder(${tests} 1)
  add_dependencies(${tests} ${name}_library gemmsmith_tests)
  # The first definition of an inline function is the one that is kept, and it must be a sanitized one.
  target_link_options(${tests} PRIVATE -fsanitize=${sanitizers}
    "LINKER:--whole-archive,${folder}/libinsides.a,--no-whole-archive")
  target_compile_options(${tests} PRIVATE -fsanitize=${sanitizers} -fno-sanitize-recover=all -O0 -g1)
  target_link_libraries(${tests} PRIVATE gemmsmith_oracle gemmsmith_workload gemmsmith_yaml gemmsmith_googletest
    gemmsmith_json Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${tests} PROPERTIES EXPORT_COMPILE_COMMANDS OFF LINK_DEPENDS "${folder}/libinsides.a")

  list(JOIN filters : filter)
  add_test(NAME ${name} COMMAND ${tests} --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES COST 60)
  add_test(NAME ${name}_finds_a_planted_fault
    COMMAND ${tests} --gtest_filter=DISABLED_${name}.* --gtest_also_run_disabled_tests)
  set_tests_properties(${name}_finds_a_planted_fault PROPERTIES PASS_REGULAR_EXPRESSION "${report}")
  # The AVX-512 kernels have the same source as those for AVX2, and are not sanitized, to keep the build short.
  set_tests_properties(${name} ${name}_finds_a_planted_fault PROPERTIES
    ENVIRONMENT "GEMMSMITH_ISA=avx2;GEMMSMITH_TEST_PROBLEMS=${problems};ASAN_OPTIONS=allocator_may_return_null=1")
  foreach(example IN ITEMS matmul_c plan_cpp)
    add_test(NAME ${name}_embedded_${example} COMMAND "${folder}/${example}")
    set_tests_properties(${name}_embedded_${example} PROPERTIES PASS_REGULAR_EXPRESSION "^22 28 49 64\n$")
  endforeach()
endfunction()

set(array_reader ../cli/npy.cpp ../cli/output.cpp)
get_target_property(workload_readers gemmsmith_workload SOURCES)
# GPU drivers are left out: they are not built for sanitizers, and some refuse to load under one.
set(for_addresses On/RandomProblems*cpu Fuzzing.* Shortage.* Bad* On/Bad*cpu CInterface.* DiskCache.* Workload.* Schedule.*
  CpuVectors.* CpuBatchReduce.* CpuDots.* CpuWidening.* CpuThreads.* On/Preparing*cpu PointerArrays.*
  On/LargeOperands*Offsets*cpu On/Tuning.*cpu TuningFile.* CudaCatalog.Only*)
set(for_threads On/RandomProblems*cpu CpuThreads.Serve* Search.Threads* Search.AShared*
  On/Tuning.Precompiling*cpu TuningFile.*)
add_sanitized_tests(address_sanitizer address,undefined 300 heap-buffer-overflow "${for_addresses}"
  ${array_reader} ${workload_readers})
add_sanitized_tests(thread_sanitizer thread 100 "data race" "${for_threads}" ${array_reader})
