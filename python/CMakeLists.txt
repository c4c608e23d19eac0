# The Python package carries the library and the program as hone/lib and hone/bin.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS bindings.cpp)
target_link_libraries(_core PRIVATE hone::hone)
target_compile_definitions(_core PRIVATE HONE_VERSION="${PROJECT_VERSION}")
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)

install(TARGETS _core DESTINATION hone)
install(TARGETS hone DESTINATION hone/lib)
install(TARGETS hone_cli DESTINATION hone/bin)
