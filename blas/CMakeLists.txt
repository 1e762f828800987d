# A preloaded library's dependencies load before the program's, so a shared libstdc++ here would displace the newer one
# that conda brings. The BLAS therefore holds private copies of the library and of the C++ runtime.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmsmith_blas SHARED ${sources})
add_library(gemmsmith::blas ALIAS gemmsmith_blas)
target_include_directories(gemmsmith_blas PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(gemmsmith_blas PRIVATE gemmsmith_objects gemmsmith_options)
gemmsmith_compile_by_folder(gemmsmith_blas 1)
# nodelete: pool threads and fork handlers outlive dlclose().
target_link_options(gemmsmith_blas PRIVATE -static-libstdc++ -static-libgcc -Wl,-z,nodelete -Wl,--gc-sections
  "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(gemmsmith_blas PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# Kernels read a problem one number at a time, just after it is stored.
target_compile_options(gemmsmith_blas PRIVATE -O2 -fno-tree-slp-vectorize)
