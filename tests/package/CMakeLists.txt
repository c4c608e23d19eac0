# A project of a user's. It takes hone from an installation, or from the checkout in HONE_CHECKOUT.
cmake_minimum_required(VERSION 3.22)
project(uses_hone LANGUAGES CXX)

if(HONE_CHECKOUT)
  add_subdirectory(${HONE_CHECKOUT} hone EXCLUDE_FROM_ALL)
else()
  find_package(hone 0.1 REQUIRED)
endif()

add_executable(uses_hone uses_hone.cpp)
target_link_libraries(uses_hone PRIVATE hone::hone)
