// Routes each row with a workgroup.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 128) in;

#include "numerics.glsl"
#include "step.glsl"

const int kMostRouted = kMaxExperts;
#include "routing.glsl"

#include "route_args.h"
ARGUMENTS(RouteShaderArgs);

void main() {
  const int row = int(gl_WorkGroupID.x);
  // The first row is always real.
  if (row > 0 && row >= row_count(args.rows)) return;
  const bool finite =
      choose_experts(ReadFloats(row_at(args.logits, row, args.experts)), args.experts, args.chosen);
  store_route(Floats(row_at(args.routes, 2 * row, args.chosen)), args.chosen, args.gains, finite);
}
