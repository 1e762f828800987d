file(GLOB cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
target_sources(gemmsmith_objects PRIVATE ${cpu_sources} cpu/kernels/portable.cpp)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(gemmsmith_objects PRIVATE cpu/kernels/avx2.cpp)
  # Without this, g++ spills more of the offsets into an unrolled strip of A.
  set_source_files_properties(cpu/kernels/avx2.cpp PROPERTIES COMPILE_OPTIONS
    "-mavx2;-mfma;$<$<CXX_COMPILER_ID:GNU>:-fno-ivopts>")
else()
  message(STATUS "gemmsmith: the AVX2 kernels are left out, because the target is ${CMAKE_SYSTEM_PROCESSOR}")
endif()
