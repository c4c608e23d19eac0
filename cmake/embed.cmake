# Builds text files into a target. "embedded/NAME.hpp" then declares hone::embedded::NAME(), which
# lists them by their paths under the folder FROM. FILES are patterns, matched at any depth.
#
# The same file is the script that writes the source at build time.

if(CMAKE_SCRIPT_MODE_FILE)
  set(entries "")
  foreach(file IN LISTS FILES)
    file(READ ${FOLDER}/${file} text)
    string(APPEND entries "      {\"${file}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(WRITE ${OUTPUT} "#include \"embedded/${NAME}.hpp\"

std::vector<hone::SourceTree::File> hone::embedded::${NAME}() {
  return {
${entries}  };
}
")
  return()
endif()

function(hone_embed target name)
  cmake_parse_arguments(PARSE_ARGV 2 embed "" FROM FILES)
  get_filename_component(folder ${embed_FROM} ABSOLUTE)
  list(TRANSFORM embed_FILES PREPEND ${folder}/)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${folder} ${embed_FILES})
  list(TRANSFORM files PREPEND ${folder}/ OUTPUT_VARIABLE paths)

  set(stem ${PROJECT_BINARY_DIR}/generated/embedded/${name})
  file(CONFIGURE OUTPUT ${stem}.hpp CONTENT [[#pragma once

#include "hone/op/source.hpp"

namespace hone::embedded {
std::vector<SourceTree::File> @name@();
}
]] @ONLY)
  add_custom_command(
    OUTPUT ${stem}.cpp
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DFOLDER=${folder} "-DFILES=${files}"
            -DOUTPUT=${stem}.cpp -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${paths} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    COMMENT "Embedding ${name}"
    VERBATIM)
  target_sources(${target} PRIVATE ${stem}.cpp)
  # Apart, so that editing a kernel recompiles only this.
  set_source_files_properties(${stem}.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
