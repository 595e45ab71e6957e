// compile_for_npu GRAPH.xml PLATFORM BLOB: a Windows program, for scripts/check-npu-compiler.

#include <openvino/c/openvino.h>
#include <stdio.h>

int main(int count, char** words) {
  if (count != 4) return 2;
  ov_core_t* core;
  ov_compiled_model_t* compiled;
  if (ov_core_create(&core) == OK &&
      ov_core_compile_model_from_file(core, words[1], "NPU", 4, &compiled, "NPU_COMPILER_TYPE",
                                      "PLUGIN", "NPU_PLATFORM", words[2]) == OK &&
      ov_compiled_model_export_model(compiled, words[3]) == OK) {
    return 0;
  }
  fprintf(stderr, "%s\n", ov_get_last_err_msg());
  return 1;
}
