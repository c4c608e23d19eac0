hone_dependency(gtest GTest::gtest libgtest-dev GTest 1.11 CONFIG)

file(GLOB sources CONFIGURE_DEPENDS *.cpp support/*.cpp)
add_executable(hone_tests ${sources})
hone_configure(hone_tests)
set_target_properties(hone_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
# Nothing here is timed, and GoogleTest's macros are slow to optimise.
target_compile_options(hone_tests PRIVATE -O0)
target_link_libraries(hone_tests PRIVATE hone_tuner hone_catalog hone_gtest)
target_compile_definitions(hone_tests PRIVATE HONE_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
hone_embed(hone_tests test_files FROM kernels FILES *.cu)

include(GoogleTest)
gtest_discover_tests(hone_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)

add_test(NAME Package.ServesASeparateProject
  COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/package/check ${PROJECT_BINARY_DIR})

set_tests_properties(Package.ServesASeparateProject PROPERTIES LABELS own_build)
add_subdirectory(threads)
