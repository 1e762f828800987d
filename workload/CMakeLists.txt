# Uses the public interface only. Whoever links it supplies the library.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmsmith_workload STATIC ${sources})
target_include_directories(gemmsmith_workload PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(gemmsmith_workload PUBLIC gemmsmith_fmt PRIVATE gemmsmith_yaml gemmsmith_options)
gemmsmith_compile_by_folder(gemmsmith_workload 1)
