# A layer may include only the layers it USES, directly or not; tests/build checks it.
find_package(Threads REQUIRED)

isobit_layer(base LINKS Threads::Threads)
isobit_layer(os USES base SOURCES os/posix/*.cpp LINKS ${CMAKE_DL_LIBS})
isobit_layer(numerics)
isobit_layer(formats USES os numerics)
isobit_layer(gguf USES formats)
isobit_layer(graph USES formats SOURCES ops/*/ops.h ops/*/shapes.cpp)
isobit_layer(weights USES graph)
isobit_layer(backends/interface USES weights)
isobit_layer(backends/reference USES backends/interface SOURCES ops/*/reference.*)
isobit_layer(backends/cpu USES backends/interface)
isobit_layer(backends/gpu/plan USES backends/interface)
if(with_cuda)
  # The static runtime looks for the driver only when it is first used.
  isobit_layer(backends/gpu/cuda USES backends/gpu/plan backends/cpu
               SOURCES backends/gpu/cuda/kernels/*.cu LINKS CUDA::cudart_static)
  target_compile_definitions(isobit_backends_gpu_cuda INTERFACE ISOBIT_WITH_CUDA)
  # Hopper's warp-group instructions need a target of their own, which the driver prefers. Those
  # that mix signs came with CUDA 12.4.
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)90(-real)?(;|$)" AND nvcc_version VERSION_GREATER_EQUAL 12.4)
    set_property(SOURCE backends/gpu/cuda/kernels/attention_by_blocks.cu
                        backends/gpu/cuda/kernels/attention_hopper.cu
                        backends/gpu/cuda/kernels/matmul_long_hopper.cu
                        backends/gpu/cuda/kernels/matmul_teams.cu
                        backends/gpu/cuda/kernels/norm_hopper.cu
                 PROPERTY COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
  endif()
elseif(ISOBIT_HIP)
  set_source_files_properties(${portable_gpu_kernels} PROPERTIES LANGUAGE HIP
                              SKIP_UNITY_BUILD_INCLUSION ON)
  add_library(isobit_backends_gpu_cuda STATIC ${gpu_host_sources} ${portable_gpu_kernels})
  set_target_properties(isobit_backends_gpu_cuda PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(isobit_backends_gpu_cuda PUBLIC isobit_backends_gpu_plan ${HIP_RUNTIME_LIBRARY})
  target_include_directories(isobit_backends_gpu_cuda SYSTEM PUBLIC
                             $<BUILD_INTERFACE:${CMAKE_HIP_COMPILER_ROCM_ROOT}/include>)
  # Without their settings, as in gfx90a:xnack-.
  list(TRANSFORM CMAKE_HIP_ARCHITECTURES REPLACE ":.*" "" OUTPUT_VARIABLE hip_cards)
  list(JOIN hip_cards " " hip_cards)
  target_compile_definitions(isobit_backends_gpu_cuda PUBLIC ISOBIT_WITH_HIP __HIP_PLATFORM_AMD__
                             PRIVATE ISOBIT_HIP_ARCHITECTURES="${hip_cards}")
else()
  add_library(isobit_backends_gpu_cuda INTERFACE)
endif()
if(with_vulkan)
  isobit_layer(backends/gpu/vulkan USES backends/gpu/plan)
  embed_shaders(isobit_backends_gpu_vulkan)
  isobit_layer(backends/gpu/vulkan/host USES backends/gpu/vulkan backends/cpu)
  target_include_directories(isobit_backends_gpu_vulkan_host SYSTEM PRIVATE ${ISOBIT_VULKAN_HEADERS})
  set_property(SOURCE backends/providers/registry.cpp PROPERTY COMPILE_DEFINITIONS ISOBIT_WITH_VULKAN)
else()
  add_library(isobit_backends_gpu_vulkan_host INTERFACE)
endif()
isobit_layer(backends/providers USES backends/reference backends/cpu backends/gpu/cuda
                                     backends/gpu/vulkan/host
             LINKS ${CMAKE_DL_LIBS})
isobit_layer(backends/placement USES backends/providers)
isobit_layer(backends USES backends/placement)
isobit_layer(backends/op_suite USES backends SOURCES ops/*/*cases.cpp)
isobit_layer(families USES gguf graph SOURCES families/blocks/*.cpp families/*/graph.cpp)
include(${PROJECT_SOURCE_DIR}/cmake/families.cmake)
isobit_family_list(isobit_families graph.cpp families/family.h isobit Family all_families family)
isobit_layer(runtime USES backends families)

set_property(SOURCE backends/providers/module.cpp
             PROPERTY COMPILE_DEFINITIONS ISOBIT_VERSION="${PROJECT_VERSION}")

# The cases only build graphs, and are slow to optimize.
target_compile_options(isobit_backends_op_suite PRIVATE -O1)

set_property(SOURCE backends/cpu/long_panels.cpp backends/cpu/packed_weights.cpp formats/encode.cpp
                    formats/long_rows.cpp formats/tensor_type.cpp quantize/encoders.cpp
                    quantize/fitted_blocks.cpp quantize/grid_fit.cpp backends/gpu/plan/packing.cpp
             PROPERTY COMPILE_OPTIONS -O3)

# Only the kernels are compiled for an instruction set; the rest of the program runs anywhere.
set(every_kernel logits.cpp long_sums.cpp matmul.cpp table.cpp)
isobit_cpu_kernels(portable simd_portable.h "${every_kernel}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -O3 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512vnni -mavx512bw -mavx512dq -mavx512vl -mtune=icelake-server)
  isobit_cpu_kernels(avx2 simd_avx2.h "${every_kernel}" ${avx2} -mtune=haswell)
  isobit_cpu_kernels(avxvnni simd_avx2.h "${every_kernel}" ${avx2} -mavxvnni -mtune=haswell
                     -DISOBIT_WITH_VNNI)
  isobit_cpu_kernels(avx512 simd_avx512.h "${every_kernel}" ${avx512})
  isobit_cpu_kernels(amx simd_avx512.h "amx.cpp;amx_long_sums.cpp" ${avx512} -mamx-tile -mamx-int8)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  isobit_cpu_kernels(neon simd_neon.h "${every_kernel}" -O3 -march=armv8.2-a+dotprod)
endif()

if(ISOBIT_CORE_ONLY)
  return()
endif()

find_package(nlohmann_json 3.10 REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(CURL 7.83 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET libedit)

isobit_layer(io USES os LINKS nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::UTF8PROC
             fmt::fmt)
isobit_layer(text USES families io LINKS PkgConfig::PCRE2)
isobit_layer(jinja USES io)
isobit_layer(grammar USES text runtime)
isobit_layer(chat USES grammar jinja)
isobit_layer(generation USES grammar)
isobit_layer(receipts USES generation)
isobit_layer(eval USES receipts LINKS PkgConfig::LIBZIP)
isobit_layer(net USES io LINKS CURL::libcurl)
isobit_layer(hub USES net gguf)
isobit_layer(quantize USES gguf io)
isobit_layer(convert USES quantize text SOURCES families/*/convert.*)
isobit_family_list(isobit_convert convert.cpp convert/family_sources.h isobit::convert FamilySources
                   all_family_sources sources)
isobit_layer(store USES convert hub runtime)
isobit_layer(app USES chat receipts store)
isobit_layer(api USES app SOURCES api/*/*.cpp)
isobit_layer(http USES api LINKS Boost::headers)
embed_chat_page()
isobit_layer(batch USES api)
isobit_layer(gate USES app eval backends/op_suite)
isobit_layer(cli USES batch eval gate http SOURCES cli/*/*.cpp
             LINKS CLI11::CLI11 PkgConfig::LIBEDIT)

# Looked up at every build, and rewritten only when it changes.
set(revision_source ${CMAKE_CURRENT_BINARY_DIR}/revision.cpp)
add_custom_target(revision BYPRODUCTS ${revision_source} COMMENT "Looking up the revision"
                  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUT=${revision_source}
                          -P ${PROJECT_SOURCE_DIR}/cmake/revision.cmake)
target_sources(isobit_gate PRIVATE ${revision_source})

add_executable(isobit cli/main.cpp)
target_link_libraries(isobit PRIVATE isobit_cli)
target_compile_definitions(isobit_app PUBLIC ISOBIT_VERSION="${PROJECT_VERSION}")
set_target_properties(isobit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
