# The Python package carries the library and the program as hone/lib and hone/bin.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)

function(hone_extension name source package rpath)
  nanobind_add_module(${name} STABLE_ABI NB_SUPPRESS_WARNINGS ${ARGN} ${source})
  target_link_libraries(${name} PRIVATE hone::hone)
  target_compile_definitions(${name} PRIVATE HONE_VERSION="${PROJECT_VERSION}")
  set_target_properties(${name} PROPERTIES INSTALL_RPATH ${rpath})
  install(TARGETS ${name} DESTINATION ${package})
endfunction()

# nanobind optimises for size by default, and every warm call goes through this one.
hone_extension(_core bindings/core.cpp hone $ORIGIN/lib NOMINSIZE)
# A model is a class of its own, and so has bindings of its own.
hone_extension(_native rwkv7/model.cpp hone/rwkv7 $ORIGIN/../lib)

# JAX's calls come through XLA, whose headers jaxlib has. A search of CMake's paths would find the
# jaxlib of the user's environment before the one that pyproject.toml asks for.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(jaxlib.__path__[0], end='')"
  OUTPUT_VARIABLE jaxlib COMMAND_ERROR_IS_FATAL ANY)
add_library(hone_xla MODULE xla/handlers.cpp)
hone_configure(hone_xla)
target_include_directories(hone_xla SYSTEM PRIVATE ${jaxlib}/include)
target_link_libraries(hone_xla PRIVATE hone::hone)
set_target_properties(hone_xla PROPERTIES INSTALL_RPATH $ORIGIN)

install(TARGETS hone hone_xla DESTINATION hone/lib)
install(TARGETS hone_cli DESTINATION hone/bin)
