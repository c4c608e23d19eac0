# Third-party libraries, as hone_NAME targets. All are header-only or static except SQLite and
# zlib, so that what is built runs on other machines.

option(HONE_FETCH_DEPENDENCIES
  "On Debian and Ubuntu, unpack missing libraries into the build folder (needs no root)" ON)
set(HONE_FETCH_DIR ${PROJECT_BINARY_DIR}/deps CACHE PATH "Where missing libraries are unpacked")

list(PREPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR}/find)
include(plain_library)

# Makes hone_NAME stand for a package's target. Further arguments go to find_package.
function(hone_dependency name target debian_package package version)
  find_package(${package} ${version} QUIET ${ARGN})
  if(NOT ${package}_FOUND AND HONE_FETCH_DEPENDENCIES)
    message(STATUS "No ${package} ${version} was found, so using ${debian_package} in ${HONE_FETCH_DIR}")
    execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/fetch-package ${HONE_FETCH_DIR} ${debian_package})
    list(PREPEND CMAKE_PREFIX_PATH ${HONE_FETCH_DIR}/usr)
    find_package(${package} ${version} QUIET ${ARGN})
  endif()
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "hone needs ${package} ${version} or later. Install ${debian_package} or "
      "your system's package for it, or add its prefix to CMAKE_PREFIX_PATH.")
  endif()
  add_library(hone_${name} INTERFACE)
  target_link_libraries(hone_${name} INTERFACE ${target})
endfunction()

find_package(Threads REQUIRED)
hone_dependency(fmt fmt::fmt-header-only libfmt-dev fmt 8.1 CONFIG)
hone_dependency(json nlohmann_json::nlohmann_json nlohmann-json3-dev nlohmann_json 3.10 CONFIG)
hone_dependency(cli11 CLI11::CLI11 libcli11-dev CLI11 2.1 CONFIG)
hone_dependency(xxhash xxHash::xxHash libxxhash-dev xxHash 0.8 MODULE)
hone_dependency(sqlite SQLite::SQLite3 libsqlite3-dev SQLite3 3.24 MODULE)
hone_dependency(zlib ZLIB::ZLIB zlib1g-dev ZLIB 1.2.11 MODULE)
hone_dependency(boost_context BoostContext::BoostContext libboost-context-dev BoostContext 1.74 MODULE)
hone_dependency(csv libcsv::libcsv libcsv-dev libcsv 3.0 MODULE)
# The copy inside libhone must not clash with a program's own.
target_link_options(hone_csv INTERFACE LINKER:--exclude-libs,libcsv.a)

include(${CMAKE_CURRENT_LIST_DIR}/cuda.cmake)
