add_executable(trimul_example trimul.cpp)
target_link_libraries(trimul_example PRIVATE hone::hone)
