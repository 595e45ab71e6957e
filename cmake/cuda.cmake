# Sets with_cuda, and if it is true enables the language with the flags that the numerics need.
set(with_cuda OFF)
if(ISOBIT_CUDA AND NOT ISOBIT_HIP AND NOT ISOBIT_FUZZ)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    find_package(CUDAToolkit 12.0 QUIET)
    set(with_cuda ${CUDAToolkit_FOUND})
  endif()
  if(NOT with_cuda)
    message(NOTICE "No CUDA toolkit of version 12 or newer was found, so this build is for the CPU")
  endif()
endif()

if(with_cuda)
  # The driver compiles the PTX of 90 for later cards. Those before 80 get the portable kernels.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "The GPUs to compile for")
  enable_language(CUDA)
  set(CMAKE_CUDA_FLAGS_RELEASE "-O2")
  # CMake learned this flag only in 3.25.2.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_EXTENSIONS OFF)
  set(cuda_options -fmad=false --expt-relaxed-constexpr -Xcompiler=-ffp-contract=off
                   $<$<BOOL:${ISOBIT_WERROR}>:--Werror=all-warnings>)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
endif()
