// A name without a size means its first entry here. docs/store.md says which were ever pulled.

#include "store/catalog.h"

namespace isobit::store {
namespace {

// Dense models of 27B weights and more are too slow for a chat on a CPU.
constexpr std::string_view kGpuOnly = "cuda hip";
constexpr std::string_view kAnywhere = CatalogEntry().backends;

constexpr Companion kPhi4MiniCompanions[] = {
    {"microsoft/Phi-4-mini-instruct", "cfbefacb", "config.json"},
    {"microsoft/Phi-4-mini-instruct", "cfbefacb", "tokenizer.json"},
    {"microsoft/Phi-4-mini-instruct", "cfbefacb", "tokenizer_config.json"}};

constexpr CatalogEntry kEntries[] = {
    {"all-minilm", "bert", "sentence-transformers/all-MiniLM-L6-v2:Q8_0", 25, kAnywhere,
     "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
     "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"},
    {"gemma3:4b", "gemma3", "ggml-org/gemma-3-4b-it-GGUF:Q4_K_M", 2'500},
    {"gemma3:1b", "gemma3", "ggml-org/gemma-3-1b-it-GGUF:Q4_K_M", 810},
    {"gemma3:12b", "gemma3", "ggml-org/gemma-3-12b-it-GGUF:Q4_K_M", 7'300},
    {"gemma3:27b", "gemma3", "ggml-org/gemma-3-27b-it-GGUF:Q4_K_M", 17'000, kGpuOnly},
    {"gemma4:e4b", "gemma4", "unsloth/gemma-4-E4B-it-GGUF:Q4_K_M", 5'000},
    {"gemma4:e2b", "gemma4", "unsloth/gemma-4-E2B-it-GGUF:Q4_K_M", 3'100},
    {"gemma4:26b", "gemma4", "unsloth/gemma-4-26B-A4B-it-GGUF:Q4_K_M", 17'000},
    {"gemma4:31b", "gemma4", "unsloth/gemma-4-31B-it-GGUF:Q4_K_M", 18'000, kGpuOnly},
    {"gpt-oss:20b", "gpt-oss", "ggml-org/gpt-oss-20b-GGUF:MXFP4", 12'000},
    {"gpt-oss:120b", "gpt-oss", "ggml-org/gpt-oss-120b-GGUF:MXFP4", 63'000},
    {"llama3.1:8b", "llama", "bartowski/Meta-Llama-3.1-8B-Instruct-GGUF:Q4_K_M", 4'900},
    {"llama3.2:3b", "llama", "bartowski/Llama-3.2-3B-Instruct-GGUF:Q4_K_M", 2'000},
    {"llama3.2:1b", "llama", "bartowski/Llama-3.2-1B-Instruct-GGUF:Q8_0", 1'300},
    {"ministral-3:8b", "mistral3", "mistralai/Ministral-3-8B-Instruct-2512-GGUF:Q4_K_M", 5'200},
    {"ministral-3:3b", "mistral3", "mistralai/Ministral-3-3B-Instruct-2512-GGUF:Q4_K_M", 2'100},
    {"ms-marco-minilm", "bert", "cross-encoder/ms-marco-MiniLM-L6-v2:Q8_0", 25, kAnywhere,
     "233902d25c440f23af6f7d6e94d2946bac0bee0a",
     "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae"},
    {"phi4-mini", "phi3", "unsloth/Phi-4-mini-instruct-GGUF:Q8_0", 4'100, kAnywhere, "78eb92a4", "",
     kPhi4MiniCompanions},
    {"qwen2.5:7b", "qwen2", "bartowski/Qwen2.5-7B-Instruct-GGUF:Q4_K_M", 4'700},
    {"qwen2.5:1.5b", "qwen2", "bartowski/Qwen2.5-1.5B-Instruct-GGUF:Q4_K_M", 990},
    {"qwen2.5:3b", "qwen2", "bartowski/Qwen2.5-3B-Instruct-GGUF:Q4_K_M", 1'900},
    {"qwen3:8b", "qwen3", "Qwen/Qwen3-8B-GGUF:Q4_K_M", 5'000},
    {"qwen3:0.6b", "qwen3", "Qwen/Qwen3-0.6B-GGUF:Q8_0", 640},
    {"qwen3:1.7b", "qwen3", "Qwen/Qwen3-1.7B-GGUF:Q8_0", 1'800},
    {"qwen3:4b", "qwen3", "Qwen/Qwen3-4B-GGUF:Q4_K_M", 2'500},
    {"qwen3:14b", "qwen3", "Qwen/Qwen3-14B-GGUF:Q4_K_M", 9'000},
    {"qwen3:30b", "qwen3moe", "Qwen/Qwen3-30B-A3B-GGUF:Q4_K_M", 19'000},
    {"qwen3:32b", "qwen3", "Qwen/Qwen3-32B-GGUF:Q4_K_M", 20'000, kGpuOnly},
    {"qwen3.5:9b", "qwen35", "unsloth/Qwen3.5-9B-GGUF:Q4_K_M", 5'700},
    {"qwen3.5:0.8b", "qwen35", "unsloth/Qwen3.5-0.8B-GGUF:Q8_0", 810},
    {"qwen3.5:2b", "qwen35", "unsloth/Qwen3.5-2B-GGUF:Q4_K_M", 1'300},
    {"qwen3.5:4b", "qwen35", "unsloth/Qwen3.5-4B-GGUF:Q4_K_M", 2'700},
    {"qwen3.5:35b", "qwen35moe", "unsloth/Qwen3.5-35B-A3B-GGUF:Q4_K_M", 22'000},
    {"smollm2:360m", "llama", "HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0", 390, kAnywhere,
     "a10cc1512eabd3dde888204e902eca88bddb4951",
     "e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e"},
    {"smollm2:135m", "llama", "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0", 140, kAnywhere,
     "12fd25f77366fa6b3b4b768ec3050bf629380bac",
     "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c"},
    {"smollm2:1.7b", "llama", "bartowski/SmolLM2-1.7B-Instruct-GGUF:Q8_0", 1'800},
};

}  // namespace

std::span<const CatalogEntry> catalog_entries() { return kEntries; }

}  // namespace isobit::store
