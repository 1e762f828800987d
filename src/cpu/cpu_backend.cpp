#include "cpu/cpu_backend.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <new>

#include "backend/staging_adapter.hpp"
#include "cpu/catalog.hpp"
#include "cpu/converter.hpp"
#include "cpu/cpu_kernel.hpp"
#include "cpu/routing.hpp"
#include "cpu/runtime/openmp.hpp"
#include "cpu/runtime/thread_count.hpp"
#include "gemmsmith/settings.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail::cpu {
namespace {

constexpr std::align_val_t buffer_alignment{256};

std::string model_name() {
  std::ifstream processors("/proc/cpuinfo");
  std::string numbers;  // Arm's CPUs have no name.
  for (std::string line; std::getline(processors, line) && !line.empty();) {
    const std::size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    std::string value = line.substr(colon + 2);
    if (line.starts_with("model name")) return value;
    if (line.starts_with("CPU implementer") || line.starts_with("CPU part")) numbers += concat(" ", value);
  }
  return concat("CPU", numbers);
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const InstructionSets& sets) : sets_(sets), families_(make_catalog(sets)) {}

  [[nodiscard]] Device::Kind kind() const override { return Device::Kind::cpu; }
  [[nodiscard]] std::string name() const override { return "cpu"; }

  [[nodiscard]] Properties properties() const override {
    const auto usable = std::ranges::find_if(sets_, [](const InstructionSet& set) { return set.obstacle().empty(); });
    return {{"model", model_name()},
            {"instruction set", concat(usable->name(), " (the CPU has ", sets_.front().name(), ")")},
            {"threads", concat(num_threads(), " (", available_processors(), " processors are available)")},
            {"L2 cache", concat(sysconf(_SC_LEVEL2_CACHE_SIZE) / 1024, " KiB")}};
  }

  /// Raised by hand when a change to the kernels makes tuning results stale.
  [[nodiscard]] std::uint64_t kernel_identity() const override { return 1; }

  [[nodiscard]] Families families() const override { return families_; }
  [[nodiscard]] int catalog_revision() const override { return std::min(rank_cap(), sets_.front().rank()); }
  [[nodiscard]] int default_alignment() const override { return 1; }
  [[nodiscard]] int processors(int limit) const override {
    return limit == 0 ? num_threads() : std::min(limit, max_threads);
  }

  [[nodiscard]] void* allocate(std::size_t bytes) const override {
    void* memory = bytes > PTRDIFF_MAX ? nullptr : ::operator new(bytes, buffer_alignment, std::nothrow);
    if (memory == nullptr) fail(Status::out_of_memory, "the host has no ", bytes, " bytes of memory free");
    return memory;
  }
  void release(void* memory) const noexcept override { ::operator delete(memory, buffer_alignment); }
  void write(Memory destination, std::span<const std::byte> source) const override {
    std::memcpy(address(destination), source.data(), source.size());
  }
  void read(std::span<std::byte> destination, ConstMemory source) const override {
    std::memcpy(destination.data(), address(source), destination.size());
  }

  [[nodiscard]] std::unique_ptr<Kernel> converter(const Conversion& conversion) const override {
    return make_converter(conversion, *usual_set(sets_).kernels().elementwise);
  }

  [[nodiscard]] std::unique_ptr<Kernel> router(const Routing& routing) const override { return make_router(routing); }
  [[nodiscard]] std::unique_ptr<Kernel> combiner(const Combination& combination) const override {
    return make_combiner(combination, *usual_set(sets_).kernels().elementwise);
  }

  void launch(const Kernel* kernel, const Geometry& geometry, const Arguments& arguments,
              const Stream& /*stream*/) const override {
    if (kernel != nullptr) kernel->run(geometry, arguments);
  }
  void synchronize(void* /*stream*/) const override {}

  /// Inside OpenMP every candidate would run on one thread, and the winner be kept for many.
  [[nodiscard]] bool forbids_trials(void* /*stream*/) const override {
    look_for_openmp();
    return is_inside_openmp();
  }

 private:
  const InstructionSets& sets_;
  std::vector<std::unique_ptr<Family>> families_;
};

}  // namespace

std::vector<std::unique_ptr<Family>> make_catalog(const InstructionSets& sets) {
  std::vector<std::unique_ptr<Family>> families;
  constexpr PassCosts costs{1e-7, memory_bytes_per_cycle * cycles_per_second};
  families.push_back(make_output_scale_adapter(costs, [&sets](const Conversion& /*planned*/) -> Quantizer {
    return [&elementwise = *usual_set(sets).kernels().elementwise](const Conversion& conversion, void* /*stream*/) {
      quantize_output(conversion, elementwise);
    };
  }));
  families.push_back(make_gate_adapter(costs));
  families.push_back(make_groups_adapter(sets));
  families.push_back(make_direct_family(sets));
  families.push_back(make_dot_family(sets));
  families.push_back(make_streamed_family(sets));
  families.push_back(make_quantized_family(sets));
  for (const InstructionSet& set : sets) families.push_back(make_packed_family(sets, set));
  return families;
}

std::unique_ptr<Backend> make_backend(const InstructionSets& sets) { return std::make_unique<CpuBackend>(sets); }

}  // namespace gemmsmith::detail::cpu
