# The libraries, their headers, the CMake package and the pkg-config file.
include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/tilewright)
install(TARGETS tilewright tilewright_static EXPORT tilewright-targets)
install(DIRECTORY include/tilewright TYPE INCLUDE)
install(EXPORT tilewright-targets NAMESPACE tilewright:: DESTINATION ${package_directory})
write_basic_package_version_file(tilewright-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tilewright-config.cmake ${PROJECT_BINARY_DIR}/tilewright-config-version.cmake
    DESTINATION ${package_directory})

list(TRANSFORM tilewright_dependencies REPLACE "Threads::Threads" "pthread" OUTPUT_VARIABLE private_libraries)
list(TRANSFORM private_libraries PREPEND -l REGEX "^[^/-]")
list(TRANSFORM private_libraries REPLACE "^(/.*)/lib([^/]+)\\.(so|a)$" "-L\\1 -l\\2")
list(JOIN private_libraries " " private_libraries)
file(RELATIVE_PATH prefix_from_pkgconfig /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/tilewright.pc.in tilewright.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilewright.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
