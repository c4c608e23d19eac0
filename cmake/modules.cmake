# Settings for every target of ours.
function(hone_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20
    CXX_STANDARD_REQUIRED ON
    CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON
    # Most of the time of a compile, and of clang-tidy, goes on third-party headers.
    UNITY_BUILD ON
    UNITY_BUILD_BATCH_SIZE 0)
  target_compile_definitions(${target} PRIVATE HONE_VERSION="${PROJECT_VERSION}")
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-missing-field-initializers
    $<$<BOOL:${HONE_WARNINGS_ARE_ERRORS}>:-Werror>
    # -O3 takes much longer, and the hot code is on the GPU.
    $<$<CONFIG:Release>:-O2>)
endfunction()

# A module is a folder and a static library. It may use only the modules that it links.
function(hone_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" LINKS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(hone_${name} STATIC ${sources})
  hone_configure(hone_${name})
  target_include_directories(hone_${name} PUBLIC
    ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(hone_${name} PUBLIC ${module_LINKS})
endfunction()
