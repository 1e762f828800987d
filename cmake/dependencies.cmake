# Other projects' code: the system's copy, else a pinned download. The library takes only headers, and links none of it.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

# Unpacks one of Debian's upstream archives, which keep their names and contents for good, and sets
# <name>_SOURCE_DIR. Its own build is not run.
macro(gemmsmith_download name archive sha256)
  message(STATUS "gemmsmith: ${name} is not installed, so ${archive} is downloaded from Debian's archive")
  FetchContent_Declare(${name}
    URL "https://deb.debian.org/debian/pool/main/${archive}" "https://archive.debian.org/debian/pool/main/${archive}"
    URL_HASH SHA256=${sha256}
    SOURCE_SUBDIR no-build)
  FetchContent_MakeAvailable(${name})
endmacro()

# Defines gemmsmith_<name> for a library that is used through its headers alone.
function(gemmsmith_header_library name package target archive sha256)
  add_library(gemmsmith_${name} INTERFACE)
  find_package(${package} QUIET)
  if(TARGET ${target})
    target_link_libraries(gemmsmith_${name} INTERFACE ${target})
  else()
    gemmsmith_download(${name} ${archive} ${sha256})
    target_include_directories(gemmsmith_${name} SYSTEM INTERFACE "${${name}_SOURCE_DIR}/include")
  endif()
endfunction()

add_library(gemmsmith_fmt_headers INTERFACE)
find_package(fmt 8 QUIET)
if(TARGET fmt::fmt)
  get_target_property(fmt_headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
else()
  gemmsmith_download(fmt f/fmtlib/fmtlib_9.1.0+ds1.orig.tar.gz
    84ce1c2d0be3a9863935137969dcec6970125caac032f82474640bfc81463583)
  set(fmt_headers "${fmt_SOURCE_DIR}/include")
endif()
target_include_directories(gemmsmith_fmt_headers SYSTEM INTERFACE ${fmt_headers})

add_library(gemmsmith_opencl_headers INTERFACE)
find_package(OpenCLHeaders CONFIG QUIET)
if(TARGET OpenCL::Headers)
  target_link_libraries(gemmsmith_opencl_headers INTERFACE OpenCL::Headers)
else()
  gemmsmith_download(opencl_headers k/khronos-opencl-headers/khronos-opencl-headers_3.0~2024.10.24.orig.tar.gz
    159f2a550592bae49859fee83d372acd152328fdf95c0dcd8b9409f8fad5db93)
  target_include_directories(gemmsmith_opencl_headers SYSTEM INTERFACE "${opencl_headers_SOURCE_DIR}")
endif()

if(GEMMSMITH_BUILD_COMMAND OR GEMMSMITH_BUILD_TESTS)
  gemmsmith_header_library(cli11 CLI11 CLI11::CLI11 c/cli11/cli11_2.1.2+ds.orig.tar.xz
    8143d20b688e98ccce8e24562d3b68e5f47c12e896c42c7ca8553dbde5bed55d)
  gemmsmith_header_library(json nlohmann_json nlohmann_json::nlohmann_json
    n/nlohmann-json3/nlohmann-json3_3.11.2.orig.tar.gz d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273)
endif()

if(GEMMSMITH_BUILD_COMMAND OR GEMMSMITH_BUILD_PYTHON OR GEMMSMITH_BUILD_TESTS)
  if(TARGET fmt::fmt)
    add_library(gemmsmith_fmt INTERFACE)
    target_link_libraries(gemmsmith_fmt INTERFACE fmt::fmt)
  else()
    add_library(gemmsmith_fmt STATIC "${fmt_SOURCE_DIR}/src/format.cc")
    target_link_libraries(gemmsmith_fmt PUBLIC gemmsmith_fmt_headers)
  endif()

  find_package(yaml-cpp 0.7 QUIET)
  if(yaml-cpp_FOUND)
    add_library(gemmsmith_yaml INTERFACE)
    # The target gained its namespace in 0.8.
    target_link_libraries(gemmsmith_yaml INTERFACE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
  else()
    gemmsmith_download(yaml y/yaml-cpp/yaml-cpp_0.7.0+dfsg.orig.tar.xz
      dc63708605404e0b963e0ca3a9619d1c8270eda2839603e6fa0384e5e51e5312)
    file(GLOB yaml_sources "${yaml_SOURCE_DIR}/src/*.cpp")
    add_library(gemmsmith_yaml STATIC ${yaml_sources})
    target_include_directories(gemmsmith_yaml SYSTEM PUBLIC "${yaml_SOURCE_DIR}/include")
    # Newer compilers no longer bring in <cstdint>, which this release counts on.
    target_compile_options(gemmsmith_yaml PRIVATE -O1 -w -include cstdint)
  endif()
endif()

if(GEMMSMITH_BUILD_TESTS)
  find_package(GTest CONFIG QUIET)
  if(NOT TARGET GTest::gmock)
    gemmsmith_download(googletest g/googletest/googletest_1.12.1.orig.tar.gz
      81964fe578e9bd7c94dfdb09c8e4d6e6759e19967e397dbea48d1c10e45d0df2)
    set(roots "${googletest_SOURCE_DIR}/googletest" "${googletest_SOURCE_DIR}/googlemock")
    add_library(gemmsmith_googletest STATIC
      "${googletest_SOURCE_DIR}/googletest/src/gtest-all.cc" "${googletest_SOURCE_DIR}/googlemock/src/gmock-all.cc")
    target_include_directories(gemmsmith_googletest PRIVATE ${roots})
    list(TRANSFORM roots APPEND /include)
    target_include_directories(gemmsmith_googletest SYSTEM PUBLIC ${roots})
  else()
    add_library(gemmsmith_googletest INTERFACE)
    target_link_libraries(gemmsmith_googletest INTERFACE GTest::gmock GTest::gtest)
  endif()
endif()
