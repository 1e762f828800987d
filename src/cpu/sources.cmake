# Loops over an epilogue's functions vectorise only if the compiler may compute both sides of a choice, and g++
# would lengthen them with a path for each clamped value. The other loops are written with the pointers and offsets that
# they should have, so g++ is told not to choose others.
function(add_kernel_file name)
  target_sources(gemmsmith_objects PRIVATE cpu/kernels/${name}.cpp)
  set_source_files_properties(cpu/kernels/${name}.cpp PROPERTIES COMPILE_OPTIONS
    "-fno-math-errno;-fno-trapping-math;$<$<CXX_COMPILER_ID:GNU>:-fno-thread-jumps;-fno-ivopts>;${ARGN}")
endfunction()

add_kernel_file(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernel_file(avx2 -mavx2 -mfma -mf16c)
  add_kernel_file(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernel_file(neon)
else()
  message(STATUS "gemmsmith: only the portable CPU kernels are built, because the target is ${CMAKE_SYSTEM_PROCESSOR}")
endif()

# It reads numbers that its caller has just stored one by one, and reading two at once would wait for those stores.
set_source_files_properties(cpu/blocks/batch_reduce.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
