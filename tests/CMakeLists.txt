# tests/LAYER/*_test.cpp make the program LAYER_tests; tests/LAYER/NAME_fuzz.cpp makes NAME_fuzz.

# Tests spend their time in the product, so they compile with little optimization.
add_compile_options(-O0)

add_library(random_model STATIC support/random_model.cpp)
target_include_directories(random_model PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(random_model PUBLIC isobit_gguf)
target_compile_options(random_model PRIVATE -O2)

add_executable(digests digests/digests.cpp)
target_link_libraries(digests PRIVATE isobit_runtime isobit_backends_op_suite random_model)
if(CMAKE_CROSSCOMPILING)
  return()
endif()

find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "/random_model\\.cpp$")
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC random_model GTest::gtest)
target_compile_definitions(test_support PRIVATE ISOBIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(test_support PRIVATE -O2)

# These folders test no one layer, and have their own targets below.
set(other_folders gpu_stand_in openvino runtime/cuda)
if(NOT with_vulkan)
  list(APPEND other_folders backends/gpu/vulkan backends/gpu/vulkan/host)
endif()

file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp *_fuzz.cpp)
list(TRANSFORM folders REPLACE "/[^/]*$" "")
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders ${other_folders})
foreach(folder ${folders})
  string(REPLACE / _ layer ${folder})
  if(NOT TARGET isobit_${layer})
    if(ISOBIT_CORE_ONLY AND EXISTS ${PROJECT_SOURCE_DIR}/src/${folder})
      continue()
    endif()
    message(FATAL_ERROR "tests/${folder} would not run: src/CMakeLists.txt has no layer ${folder}")
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  set(fuzzers ${sources})
  list(FILTER fuzzers INCLUDE REGEX "_fuzz\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "_fuzz\\.cpp$")
  if(sources)
    add_executable(${layer}_tests ${sources})
    target_link_libraries(${layer}_tests PRIVATE isobit_${layer} test_support GTest::gtest_main)
    add_test(NAME ${layer} COMMAND ${layer}_tests --gtest_brief=1)
  endif()
  foreach(source ${fuzzers})
    get_filename_component(name ${source} NAME_WE)
    if(ISOBIT_FUZZ)
      add_executable(${name} ${source})
      target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    else()
      # Compiled in every build, so that a fuzz target cannot rot.
      add_library(${name} OBJECT ${source})
    endif()
    target_link_libraries(${name} PRIVATE isobit_${layer} test_support)
  endforeach()
endforeach()

target_link_libraries(backends_tests PRIVATE isobit_backends_op_suite)
target_link_libraries(runtime_tests PRIVATE isobit_backends_op_suite)
if(with_vulkan)
  target_link_libraries(backends_gpu_vulkan_host_tests PRIVATE isobit_runtime)
  target_include_directories(backends_gpu_vulkan_host_tests SYSTEM PRIVATE ${ISOBIT_VULKAN_HEADERS})
endif()

add_subdirectory(gpu_stand_in EXCLUDE_FROM_ALL)
if(with_vulkan)
  add_subdirectory(shaders)
endif()

if(TARGET app_tests)
  # So that tests can hold up a load or a step, or fail it.
  target_link_options(app_tests PRIVATE LINKER:--wrap=_ZN6isobit6Engine4stepEv
                      LINKER:--wrap=_ZN6isobit5store13read_defaultsERKNS0_11StoredModelE)
endif()

if(TARGET python_model)
  add_executable(ask_embedded front_ends/ask_embedded.cpp)
  target_include_directories(ask_embedded PRIVATE ${PROJECT_SOURCE_DIR}/python)
  target_link_libraries(ask_embedded PRIVATE python_model)
endif()

if(TARGET isobit_cli)
  # The program, with backends whose faults the gate must catch.
  add_executable(faulty_isobit gate/faulty_backends.cpp ${PROJECT_SOURCE_DIR}/src/cli/main.cpp)
  target_link_libraries(faulty_isobit PRIVATE isobit_cli)
endif()

if(ISOBIT_OPENVINO)
  add_executable(openvino_tests openvino/openvino_test.cpp)
  target_link_libraries(openvino_tests PRIVATE isobit_runtime test_support GTest::gtest_main)
  target_compile_definitions(openvino_tests PRIVATE ISOBIT_MODULES="${PROJECT_BINARY_DIR}")
  # So that the backend calls the test's InferRequest::infer, which can fail.
  set_target_properties(openvino_tests PROPERTIES ENABLE_EXPORTS ON)
  add_dependencies(openvino_tests isobit-openvino)
  add_test(NAME openvino COMMAND openvino_tests --gtest_brief=1)
endif()

if(with_cuda)
  # Faults are injected where the product calls the CUDA runtime, so it needs no hooks for them.
  target_sources(runtime_tests PRIVATE runtime/cuda/device_fault_test.cpp)
  target_link_options(runtime_tests PRIVATE
                      LINKER:--wrap=cudaGraphLaunch,--wrap=cudaMalloc,--wrap=cudaFree)
endif()

option(ISOBIT_AS_DESKTOP_CARD "Hold the GPU to a desktop card's limits, for scripts/gpu-bundle" OFF)
if(with_cuda)
  add_library(desktop_card OBJECT desktop_card/limits.cpp)
  target_link_libraries(desktop_card PRIVATE isobit_backends_gpu_cuda)
  target_link_options(desktop_card INTERFACE LINKER:--wrap=cudaSetDevice,--wrap=cudaFuncGetAttributes)
  if(ISOBIT_AS_DESKTOP_CARD)
    foreach(program isobit backends_tests runtime_tests)
      target_link_libraries(${program} PRIVATE desktop_card)
    endforeach()
  endif()
endif()
