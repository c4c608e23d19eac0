# The modules that dispatch uses, built again under ThreadSanitizer.
set(modules core system compiler device cache runtime)
list(TRANSFORM modules PREPEND ${PROJECT_SOURCE_DIR}/)
list(TRANSFORM modules APPEND /*.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${modules})
set(embedded ${PROJECT_BINARY_DIR}/generated/embedded)
set_source_files_properties(${embedded}/prelude_files.cpp ${embedded}/shim_files.cpp
  PROPERTIES GENERATED ON SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(hone_first_calls first_calls.cpp ${sources}
  ${embedded}/prelude_files.cpp ${embedded}/shim_files.cpp)
hone_configure(hone_first_calls)
add_dependencies(hone_first_calls hone_compiler)
# Only for its folders and its third-party libraries: every symbol of its own is defined here too.
target_link_libraries(hone_first_calls PRIVATE hone_runtime)
target_compile_definitions(hone_first_calls PRIVATE HONE_HOST_PROCESSOR="${CMAKE_SYSTEM_PROCESSOR}")
target_compile_options(hone_first_calls PRIVATE -O0 -fsanitize=thread)
target_link_options(hone_first_calls PRIVATE -fsanitize=thread)
set_target_properties(hone_first_calls PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Older sanitizers cannot start under the address randomisation of newer kernels.
add_test(NAME Threads.FirstCallsAreFreeOfRaces COMMAND sh -c
  "if setarch -R true; then exec setarch -R \"$0\"; else exec \"$0\"; fi" $<TARGET_FILE:hone_first_calls>)
set_tests_properties(Threads.FirstCallsAreFreeOfRaces PROPERTIES LABELS own_build)
