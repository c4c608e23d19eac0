add_executable(trimul_example trimul.cpp)
target_link_libraries(trimul_example PRIVATE hone::hone)

add_executable(own_op_example own_op.cpp)
target_link_libraries(own_op_example PRIVATE hone::hone)
add_test(NAME Example.TunesAnOpOfItsOwn COMMAND own_op_example host)
set_tests_properties(Example.TunesAnOpOfItsOwn PROPERTIES
  ENVIRONMENT HONE_CACHE=${CMAKE_CURRENT_BINARY_DIR}/own_op.db
  PASS_REGULAR_EXPRESSION "2 trials; the tuned config gives 9")
