cmake_minimum_required(VERSION 4.4)
project(classify CXX)

# Go builds the library from this checkout, unless you name one that is built already.
set(OCTANE_LIBRARY "" CACHE FILEPATH "liboctane.so")
get_filename_component(OCTANE_ROOT "${CMAKE_CURRENT_SOURCE_DIR}/../.." ABSOLUTE)

add_executable(classify classify.cpp)
if(NOT OCTANE_LIBRARY)
  set(OCTANE_LIBRARY "${CMAKE_CURRENT_BINARY_DIR}/liboctane${CMAKE_SHARED_LIBRARY_SUFFIX}")
  add_custom_target(octane
    COMMAND go build -buildmode=c-shared -o "${OCTANE_LIBRARY}" ./capi
    BYPRODUCTS "${OCTANE_LIBRARY}"
    WORKING_DIRECTORY "${OCTANE_ROOT}")
  add_dependencies(classify octane)
endif()

target_compile_features(classify PRIVATE cxx_std_23)
target_include_directories(classify PRIVATE "${OCTANE_ROOT}/capi")
target_link_libraries(classify PRIVATE "${OCTANE_LIBRARY}")
