# Uses the public interface only. Whoever links it supplies the library.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmsmith_oracle STATIC ${sources})
target_include_directories(gemmsmith_oracle PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(gemmsmith_oracle PUBLIC gemmsmith_fmt PRIVATE gemmsmith_options)
gemmsmith_compile_by_folder(gemmsmith_oracle 1)
