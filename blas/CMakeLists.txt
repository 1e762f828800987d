add_library(gemmsmith_blas SHARED entry_points.cpp gemm.cpp reporting.cpp)
add_library(gemmsmith::blas ALIAS gemmsmith_blas)
target_include_directories(gemmsmith_blas PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(gemmsmith_blas PRIVATE gemmsmith::gemmsmith gemmsmith_options ${CMAKE_DL_LIBS})
target_link_options(gemmsmith_blas PRIVATE "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(gemmsmith_blas PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  INSTALL_RPATH "$ORIGIN")
