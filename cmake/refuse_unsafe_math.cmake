# These flags let the compiler change results. numerics/scalar.h catches those that define a macro;
# this catches the rest.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
foreach(flag -Ofast -ffast-math -funsafe-math-optimizations -fassociative-math -freciprocal-math
             -ffinite-math-only -fno-signed-zeros -ffp-model=fast -use_fast_math -ftz=true
             -prec-div=false -prec-sqrt=false)
  string(FIND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}} ${CMAKE_CUDA_FLAGS}" ${flag} at)
  if(NOT at EQUAL -1)
    message(FATAL_ERROR "isobit cannot be built with ${flag}: it changes the bits of the logits")
  endif()
endforeach()
