# Sets with_cuda, and if it is true enables the language with the flags that the numerics need.
set(with_cuda OFF)
if(ISOBIT_CUDA AND NOT ISOBIT_HIP AND NOT ISOBIT_FUZZ)
  include(${CMAKE_CURRENT_LIST_DIR}/find_nvcc.cmake)
  find_nvcc(nvcc nvcc_version)
  if(nvcc AND NOT CMAKE_CUDA_COMPILER)
    # CMake would remember a miss, and so overlook a toolkit that is installed or mended later.
    unset(CMAKE_CUDA_COMPILER CACHE)
    set(ENV{CUDACXX} ${nvcc})
    include(CheckLanguage)
    check_language(CUDA)
  endif()
  if(nvcc AND CMAKE_CUDA_COMPILER)
    set(with_cuda ON)
  elseif(nvcc)
    message(NOTICE "${nvcc} cannot compile a program, so this build is for the CPU. If it needs an "
                   "older GCC, name that in CUDAHOSTCXX")
  else()
    message(NOTICE "No CUDA toolkit of version 12 or newer was found, so this build is for the CPU")
  endif()
endif()

if(with_cuda)
  # The default stays out of the cache, so that it follows the toolkit.
  if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    default_cuda_architectures(CMAKE_CUDA_ARCHITECTURES ${nvcc_version} ${CMAKE_SYSTEM_PROCESSOR})
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  set(CMAKE_CUDA_FLAGS_RELEASE "-O2")
  # CMake learned this flag only in 3.25.2.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_EXTENSIONS OFF)
  set(cuda_options -fmad=false --expt-relaxed-constexpr -Xcompiler=-ffp-contract=off
                   -Xfatbin=-compress-all
                   $<$<BOOL:${ISOBIT_WERROR}>:--Werror=all-warnings>)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
endif()
