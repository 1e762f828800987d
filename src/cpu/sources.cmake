# Loops over an epilogue's functions vectorise only if the compiler may compute both sides of a choice, and g++
# would lengthen them with a path for each clamped value. The other loops are written with the pointers and offsets that
# they should have, so g++ is told not to choose others.
function(add_kernel_file name)
  target_sources(gemmsmith_objects PRIVATE cpu/kernels/${name}.cpp)
  set_source_files_properties(cpu/kernels/${name}.cpp PROPERTIES COMPILE_OPTIONS
    "-fno-math-errno;-fno-trapping-math;$<$<CXX_COMPILER_ID:GNU>:-fno-thread-jumps;-fno-ivopts>;${ARGN}")
endfunction()

# The direct tiles are unrolled by hand, so -O3 only lengthens their build. With its usual merging of variables, g++
# spills the accumulators of some that fit the registers.
set(direct_options $<$<CONFIG:Release>:-O2> $<$<CXX_COMPILER_ID:GNU>:-fno-tree-coalesce-vars>)

add_kernel_file(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernel_file(avx2 -mavx2 -mfma -mf16c)
  add_kernel_file(avx2_direct -mavx2 -mfma -mf16c ${direct_options})
  add_kernel_file(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
  add_kernel_file(avx512_direct -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c ${direct_options})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernel_file(neon)
  add_kernel_file(neon_direct ${direct_options})
else()
  message(STATUS "gemmsmith: only the portable CPU kernels are built, because the target is ${CMAKE_SYSTEM_PROCESSOR}")
endif()

file(GLOB direct_drivers CONFIGURE_DEPENDS cpu/direct/*.cpp)
list(FILTER direct_drivers EXCLUDE REGEX "direct_(family|kernel)")
# They read numbers that their callers have just stored one by one, and reading two at once would wait for those stores.
set_source_files_properties(cpu/blocks/batch_reduce.cpp ${direct_drivers}
  PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
