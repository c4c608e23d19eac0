# What scripts/wheel adds to the build, by CMAKE_PROJECT_hone_INCLUDE.

# manylinux's libstdc++ is too old for C++20, so each binary has its own. No part of it, not even an
# instance of a template, may be exported: the loader would mix it with that of PyTorch or JAX.
# libgcc_s stays the system's, so that one unwinder takes exceptions from binary to binary.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/exports.map CONTENT "{ global: *4hone*; local: _Z*; };")
add_link_options(-static-libstdc++ LINKER:--exclude-libs,libstdc++.a LINKER:--gc-sections
  LINKER:--version-script,${PROJECT_BINARY_DIR}/exports.map)

install(DIRECTORY ${HONE_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/third-party.md
  DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party RENAME README.md)
