# What `cmake --install` puts in place. The Python package has rules of its own.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(hone_package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hone)
install(TARGETS hone hone_cli EXPORT hone-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/hone TYPE INCLUDE)
install(EXPORT hone-targets NAMESPACE hone:: FILE hone-config.cmake DESTINATION ${hone_package_folder})

write_basic_package_version_file(hone-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/hone-config-version.cmake DESTINATION ${hone_package_folder})
