# What `cmake --install` copies: the libraries, the headers, the command, a CMake package and a pkg-config file.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/gemmsmith")
install(TARGETS gemmsmith EXPORT gemmsmith INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/gemmsmith TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
if(GEMMSMITH_BUILD_BLAS)
  set_target_properties(gemmsmith_blas PROPERTIES EXPORT_NAME blas)
  install(TARGETS gemmsmith_blas EXPORT gemmsmith)
endif()
if(GEMMSMITH_BUILD_COMMAND)
  file(RELATIVE_PATH libraries_from_command "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(gemmsmith_command PROPERTIES INSTALL_RPATH "$ORIGIN/${libraries_from_command}")
  install(TARGETS gemmsmith_command)
endif()

# No other package is needed, so the list of targets is the whole configuration.
install(EXPORT gemmsmith NAMESPACE gemmsmith:: FILE gemmsmith-config.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(gemmsmith-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/gemmsmith-config-version.cmake" DESTINATION "${package_folder}")

# Paths lead from the file itself, so they hold under any --prefix.
file(RELATIVE_PATH headers_from_libraries "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/gemmsmith.pc.in gemmsmith.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/gemmsmith.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
