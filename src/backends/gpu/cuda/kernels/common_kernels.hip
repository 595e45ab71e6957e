// The kernels that both sets have. HIP compiles them as one file, since it reads the headers again
// for each architecture, and that would take most of the time.

#include "backends/gpu/cuda/kernels/attention_by_blocks.cu"
#include "backends/gpu/cuda/kernels/attention_by_tiles.cu"
#include "backends/gpu/cuda/kernels/draw.cu"
#include "backends/gpu/cuda/kernels/heads.cu"
#include "backends/gpu/cuda/kernels/logprobs.cu"
#include "backends/gpu/cuda/kernels/long_rows.cu"
#include "backends/gpu/cuda/kernels/maps.cu"
#include "backends/gpu/cuda/kernels/matmul_floats.cu"
#include "backends/gpu/cuda/kernels/matmul_floats_tiled.cu"
#include "backends/gpu/cuda/kernels/matmul_long.cu"
#include "backends/gpu/cuda/kernels/matmul_router.cu"
#include "backends/gpu/cuda/kernels/norms.cu"
#include "backends/gpu/cuda/kernels/panels.cu"
#include "backends/gpu/cuda/kernels/recurrence.cu"
#include "backends/gpu/cuda/kernels/routing.cu"
#include "backends/gpu/cuda/kernels/weights.cu"
