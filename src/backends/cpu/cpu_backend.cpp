#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/cpu_program.h"
#include "backends/cpu/kv_layout.h"
#include "backends/interface/paged_sequences.h"
#include "base/fail.h"
#include "os/hardware.h"
#include "os/machine.h"

namespace isobit {
namespace {

struct Isa {
  std::string name;
  cpu::Kernels (*kernels)();
  cpu::LogitKernels (*logit_kernels)();
};

// The fastest first.
std::vector<Isa> find_isas() {
  std::vector<Isa> isas;
  [[maybe_unused]] const CpuFeatures has = cpu_features();
#if defined(__x86_64__)
  if (has.amx) isas.push_back({"amx", cpu::amx::kernels, cpu::avx512::logit_kernels});
  if (has.avx512) isas.push_back({"avx512", cpu::avx512::kernels, cpu::avx512::logit_kernels});
  if (has.avx_vnni) isas.push_back({"avxvnni", cpu::avxvnni::kernels, cpu::avxvnni::logit_kernels});
  if (has.avx2) isas.push_back({"avx2", cpu::avx2::kernels, cpu::avx2::logit_kernels});
#elif defined(__aarch64__)
  if (has.neon_dot) isas.push_back({"neon", cpu::neon::kernels, cpu::neon::logit_kernels});
#endif
  isas.push_back({"portable", cpu::portable::kernels, cpu::portable::logit_kernels});
  return isas;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(Isa isa, int threads) : isa_(std::move(isa)), threads_(threads) {}

  std::string name() const override { return "cpu"; }
  std::string device() const override {
    return concat(isa_.name, ", ", threads_, threads_ == 1 ? " thread" : " threads");
  }
  bool exact() const override { return true; }

  uint64_t host_state_bytes(const Graph& graph, const FunctionOptions& function,
                            const Limits& limits) const override {
    uint64_t bytes = 0;
    const PerPool<size_t> pages = {{PagedSequences::page_count(graph, limits, Pool::whole),
                                    PagedSequences::page_count(graph, limits, Pool::windowed)}};
    for (const KvCache& cache : graph.caches) {
      bytes += pages[pool_of(cache)] * cache.heads *
               cpu::KvTile::bytes(cache.head_size, kv_narrow(function));
    }
    for (const int floats : graph.states) bytes += sizeof(float) * floats * limits.sequences;
    return bytes;
  }

  std::unique_ptr<Program> load(Graph graph, const FunctionOptions& function,
                                const Limits& limits) const override {
    return cpu::make_program(std::move(graph), function, limits, isa_.kernels(),
                             isa_.logit_kernels(), threads_);
  }

 private:
  Isa isa_;
  int threads_;
};

}  // namespace

std::vector<std::string> usable_isas() {
  std::vector<std::string> names;
  for (const Isa& isa : find_isas()) names.push_back(isa.name);
  return names;
}

std::vector<cpu::LogitKernels> cpu::usable_logit_kernels() {
  std::vector<LogitKernels> all;
  for (const Isa& isa : find_isas()) all.push_back(isa.logit_kernels());
  return all;
}

std::unique_ptr<Backend> make_cpu_backend(const std::string& isa, int threads) {
  for (const Isa& usable : find_isas()) {
    if (isa != "auto" && isa != usable.name) continue;
    return std::make_unique<CpuBackend>(usable, threads == 0 ? usable_cores() : threads);
  }
  fail("the instruction set ", quote(isa), " cannot be used here (usable: auto, ",
       join(usable_isas()), ")");
}

Provider cpu_provider() {
  const auto find_devices = [] {
    Devices devices;
    for (const std::string& isa : usable_isas())
      devices.usable.push_back({"cpu", isa, concat(usable_cores(), " threads")});
    return devices;
  };
  return {"cpu", Provider::Priority::cpu, find_devices, [](const ScheduleOptions& schedule) {
            require_no_gpu_layers(schedule);
            return make_cpu_backend(schedule.device.empty() ? schedule.isa : schedule.device,
                                    schedule.threads);
          }};
}

}  // namespace isobit
