file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" cuda/* opencl/* numerics/*)
list(FILTER kernel_files INCLUDE REGEX "/device/|\\.h$")
set(embedded "${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp")
add_custom_command(
  OUTPUT "${embedded}"
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${CMAKE_CURRENT_SOURCE_DIR}" "-DFILES=${kernel_files}" "-DOUTPUT=${embedded}"
          -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  DEPENDS ${kernel_files} "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  COMMENT "Embedding the GPU kernels"
  VERBATIM)

# The whole library with its insides visible, for tests. Programs link the shared one.
add_library(gemmsmith_objects OBJECT "${embedded}")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/cpu/kernels/") # Each needs the options of its instruction set.
target_sources(gemmsmith_objects PRIVATE ${sources})
include(cpu/sources.cmake)
gemmsmith_compile_by_folder(gemmsmith_objects 2)
set_source_files_properties(support/format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(gemmsmith_objects PUBLIC . "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(gemmsmith_objects PRIVATE GEMMSMITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(gemmsmith_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS} gemmsmith_fmt_headers
  gemmsmith_opencl_headers PRIVATE gemmsmith_options)

add_library(gemmsmith SHARED $<TARGET_OBJECTS:gemmsmith_objects>)
add_library(gemmsmith::gemmsmith ALIAS gemmsmith)
target_include_directories(gemmsmith PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(gemmsmith PUBLIC cxx_std_20)
target_link_libraries(gemmsmith PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: pool threads and fork handlers outlive dlclose().
target_link_options(gemmsmith PRIVATE -Wl,-z,nodelete -Wl,-Bsymbolic-functions
  "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
set_target_properties(gemmsmith PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

message(STATUS "gemmsmith: the CUDA and OpenCL back ends are built; they look for their drivers and NVRTC at run time")
