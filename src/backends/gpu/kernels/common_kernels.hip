// The kernels that both sets have. HIP compiles them as one file, since it reads the headers again for
// each architecture, and that would take most of the time.

#include "backends/gpu/kernels/attention_by_blocks.cu"
#include "backends/gpu/kernels/attention_by_tiles.cu"
#include "backends/gpu/kernels/draw.cu"
#include "backends/gpu/kernels/heads.cu"
#include "backends/gpu/kernels/maps.cu"
#include "backends/gpu/kernels/matmul_floats.cu"
#include "backends/gpu/kernels/norms.cu"
#include "backends/gpu/kernels/recurrence.cu"
#include "backends/gpu/kernels/routing.cu"
#include "backends/gpu/kernels/weights.cu"
