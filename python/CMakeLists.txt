# pip insists on the package. The tests build it if they can.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT nanobind_ROOT)
  set(lack "the Python package needs Python 3.11 or newer, its headers (Debian's python3-dev) and nanobind")
  if(GEMMSMITH_BUILD_PYTHON)
    message(FATAL_ERROR "gemmsmith: ${lack}")
  endif()
  message(WARNING "gemmsmith: ${lack}, so it and its tests are skipped")
  return()
endif()
find_package(nanobind CONFIG REQUIRED)

# DLPack's table of C functions dates from 1.2, which Debian 12 lacks. conda-forge's packages keep their contents for good.
find_package(dlpack 1.2 CONFIG QUIET)
if(NOT TARGET dlpack::dlpack)
  message(STATUS "gemmsmith: DLPack 1.2 or newer is not installed, so its header is downloaded from conda-forge")
  if(POLICY CMP0135)
    cmake_policy(SET CMP0135 NEW)
  endif()
  set(package dlpack-1.3-hecca717_0)
  FetchContent_Declare(dlpack
    URL "https://conda.anaconda.org/conda-forge/linux-64/${package}.conda" DOWNLOAD_NAME ${package}.zip
    URL_HASH SHA256=537cc39a2e0df25025b5a39efcf94439a68487cfa3b7dc04d85035749827ff7e
    SOURCE_SUBDIR no-build)
  FetchContent_MakeAvailable(dlpack)
  file(ARCHIVE_EXTRACT INPUT "${dlpack_SOURCE_DIR}/pkg-${package}.tar.zst" DESTINATION "${dlpack_BINARY_DIR}"
    PATTERNS include)
  add_library(dlpack::dlpack INTERFACE IMPORTED)
  target_include_directories(dlpack::dlpack INTERFACE "${dlpack_BINARY_DIR}/include")
endif()

# The module holds its own copy of the library, and exports none of it.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(gemmsmith_python NB_SUPPRESS_WARNINGS NOMINSIZE STABLE_ABI
  ${sources} $<TARGET_OBJECTS:gemmsmith_objects>)
target_link_libraries(gemmsmith_python PRIVATE
  gemmsmith_workload gemmsmith_options dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(gemmsmith_python PRIVATE "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map")
gemmsmith_compile_by_folder(gemmsmith_python 1)
target_compile_options(gemmsmith_python PRIVATE -O2)
set_target_properties(gemmsmith_python PROPERTIES OUTPUT_NAME _gemmsmith
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/gemmsmith")
install(TARGETS gemmsmith_python LIBRARY DESTINATION gemmsmith COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  # gemmsmith/_command.py starts the command. A wheel cannot hold links, so the library goes by the name that is loaded.
  set_target_properties(gemmsmith_command PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS gemmsmith_command RUNTIME DESTINATION gemmsmith/bin COMPONENT python)
  install(PROGRAMS $<TARGET_FILE:gemmsmith> RENAME $<TARGET_SONAME_FILE_NAME:gemmsmith> DESTINATION gemmsmith/bin
    COMPONENT python)

  # The module and the command hold these libraries, so a wheel carries their notices.
  file(GLOB nanobind_notice "${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE")
  FetchContent_GetProperties(cli11)
  FetchContent_GetProperties(json)
  foreach(notice IN ITEMS "fmt;${fmt_SOURCE_DIR}/LICENSE.rst" "yaml-cpp;${yaml_SOURCE_DIR}/LICENSE" "nanobind;${nanobind_notice}"
      "CLI11;${cli11_SOURCE_DIR}/LICENSE" "nlohmann-json;${json_SOURCE_DIR}/LICENSE.MIT")
    list(POP_FRONT notice name)
    install(FILES ${notice} DESTINATION "${SKBUILD_METADATA_DIR}/licenses/${name}" COMPONENT python)
  endforeach()
endif()

# Links to the sources make the package in the build folder whole, so that PYTHONPATH=build/python imports it.
file(GLOB parts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" gemmsmith/*)
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/gemmsmith")
foreach(part IN LISTS parts)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${part}" "${CMAKE_CURRENT_BINARY_DIR}/${part}" SYMBOLIC)
endforeach()
