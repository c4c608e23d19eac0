cmake_minimum_required(VERSION 3.22)
project(hone VERSION 0.2.0 DESCRIPTION "A JIT kernel compiler and autotuner" LANGUAGES CXX)

option(HONE_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(HONE_WARNINGS_ARE_ERRORS "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# The library finds the tuner's worker, which is the program, in ../bin.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/dependencies.cmake)
include(cmake/modules.cmake)
include(cmake/embed.cmake)

# Each module links only those below it.
hone_module(core LINKS hone_fmt hone_json hone_xxhash)
hone_module(system LINKS hone_core hone_zlib Threads::Threads ${CMAKE_DL_LIBS})
hone_module(compiler LINKS hone_system)
hone_module(device LINKS hone_system hone_cuda_headers hone_boost_context)
hone_module(cache LINKS hone_system hone_sqlite)
hone_module(runtime LINKS hone_compiler hone_device hone_cache hone_nvtx)
hone_module(tuner LINKS hone_runtime)
hone_module(templates LINKS hone_core)
hone_module(catalog LINKS hone_templates hone_system hone_csv)

hone_embed(hone_compiler prelude_files FROM . FILES compiler/prelude/* core/host_abi.hpp core/half_floats.hpp)
hone_embed(hone_compiler shim_files FROM compiler/shims FILES *.h *.cuh)
hone_embed(hone_catalog manifest_files FROM catalog/manifest FILES *.h)
hone_embed(hone_tuner tuner_files FROM tuner FILES *.cuh)
hone_embed(hone_templates template_files FROM templates FILES *.cuh *layout.hpp)
hone_embed(hone_templates result_files FROM templates FILES *.json)
target_compile_definitions(hone_compiler PRIVATE HONE_HOST_PROCESSOR="${CMAKE_SYSTEM_PROCESSOR}")
# Headers that plans share with kernels include each other as kernels do.
target_include_directories(hone_templates PUBLIC templates)
# Sanitizers cannot follow the host device's fibers from one stack to another.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=" AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(hone_device PRIVATE
    --param=asan-stack=0 --param=tsan-instrument-func-entry-exit=0)
endif()

file(GLOB_RECURSE api_sources CONFIGURE_DEPENDS api/*.cpp models/*.cpp)
add_library(hone SHARED ${api_sources})
add_library(hone::hone ALIAS hone)
hone_configure(hone)
target_link_libraries(hone PRIVATE hone_tuner hone_catalog)
target_compile_features(hone PUBLIC cxx_std_20)
target_include_directories(hone PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# The Boost inside must not clash with a program's own.
target_link_options(hone PRIVATE LINKER:--exclude-libs,libboost_context.a LINKER:--no-undefined)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(hone_cli ${cli_sources})
hone_configure(hone_cli)
target_link_libraries(hone_cli PRIVATE hone_tuner hone_catalog hone_cli11)
hone_embed(hone_cli report_files FROM cli/report FILES *.css)
set_target_properties(hone_cli PROPERTIES OUTPUT_NAME hone EXPORT_NAME cli)
add_executable(hone::cli ALIAS hone_cli)
add_dependencies(hone hone_cli)

if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  add_subdirectory(python)
else()
  set_target_properties(hone PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  include(cmake/install.cmake)
endif()

if(HONE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
