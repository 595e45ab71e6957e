cmake_minimum_required(VERSION 3.22)
project(isobit VERSION 0.1.0 LANGUAGES CXX)

# SKBUILD is set when pip builds a wheel.
if(SKBUILD)
  option(ISOBIT_TESTS "Build the tests" OFF)
else()
  option(ISOBIT_TESTS "Build the tests" ON)
endif()
option(ISOBIT_CORE_ONLY "Build only the layers that need nothing but the standard library" OFF)
option(ISOBIT_FUZZ "Build the fuzz targets, with ASan and UBSan (clang only)" OFF)
option(ISOBIT_CUDA "Build the CUDA backend if the CUDA toolkit is found" ON)
option(ISOBIT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The same objects go into the program and the Python module. Hidden, they call each other directly.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# A contracted multiply and add rounds once where the numerics round twice.
set(cxx_options -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow
                -Wno-missing-field-initializers $<$<BOOL:${ISOBIT_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")
if(ISOBIT_FUZZ)
  add_compile_options(-g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/cuda.cmake)
include(cmake/refuse_unsafe_math.cmake)
include(cmake/layer.cmake)
include(cmake/chat_page.cmake)
add_subdirectory(src)
if(NOT ISOBIT_CORE_ONLY)
  add_subdirectory(python)
  include(cmake/install.cmake)
endif()

if(ISOBIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

add_executable(memory_bandwidth bench/memory_bandwidth.cpp)
target_link_libraries(memory_bandwidth PRIVATE isobit_base)
