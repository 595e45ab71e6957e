# These flags let the compiler change results. numerics/scalar.h catches those that define a macro;
# this catches the rest.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set(given_flags "")
foreach(language CXX CUDA HIP)
  string(APPEND given_flags " ${CMAKE_${language}_FLAGS} ${CMAKE_${language}_FLAGS_${build_type}}")
endforeach()
foreach(flag -Ofast -ffast-math -funsafe-math-optimizations -fassociative-math -freciprocal-math
             -ffinite-math-only -fno-signed-zeros -fno-honor-nans -fno-honor-infinities
             -fapprox-func -ffp-model=fast -ffp-model=aggressive -ffp-contract=fast -ffp-contract=on
             -use_fast_math -ftz=true -prec-div=false -prec-sqrt=false
             -fgpu-flush-denormals-to-zero -fcuda-flush-denormals-to-zero
             -fdenormal-fp-math=preserve-sign -fdenormal-fp-math=positive-zero
             -fno-hip-fp32-correctly-rounded-divide-sqrt -fgpu-approx-transcendentals)
  string(FIND "${given_flags}" ${flag} at)
  if(NOT at EQUAL -1)
    message(FATAL_ERROR "isobit cannot be built with ${flag}: it changes the bits of the logits")
  endif()
endforeach()
