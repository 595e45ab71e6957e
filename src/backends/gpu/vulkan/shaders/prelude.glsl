// Every shader starts with this.
#ifndef PRELUDE_GLSL
#define PRELUDE_GLSL

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require

#define Address uint64_t

// Declares `args`, from the struct that the host dispatches with.
#define ARGUMENTS(Type) layout(scalar, binding = 0) uniform Arguments { Type args; }

layout(constant_id = 100) const int kSubgroupSize = 32;

#endif
