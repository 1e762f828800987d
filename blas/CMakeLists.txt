add_library(gemmsmith_blas SHARED entry_points.cpp gemm.cpp reporting.cpp)
add_library(gemmsmith::blas ALIAS gemmsmith_blas)
target_include_directories(gemmsmith_blas PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(gemmsmith_blas PRIVATE gemmsmith::gemmsmith gemmsmith_options ${CMAKE_DL_LIBS})
target_link_options(gemmsmith_blas PRIVATE "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(gemmsmith_blas PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  INSTALL_RPATH "$ORIGIN")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # g++ would clear a call's description with `rep stos`, which takes longer than a small product.
  target_compile_options(gemmsmith_blas PRIVATE $<$<CXX_COMPILER_ID:GNU>:-mstringop-strategy=vector_loop>)
endif()
