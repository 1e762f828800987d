#include "tests/harness/planted_backend.hpp"

#include "api/device_state.hpp"
#include "support/integers.hpp"

namespace gemmsmith::test {
namespace {

using namespace detail;

const Backend& cpu() { return Access::backend(Device::cpu()); }

thread_local const PlantedFamily* last_run = nullptr;

class Wrapper final : public Kernel {
 public:
  Wrapper(std::unique_ptr<Kernel> real, const PlantedFamily& family) : real_(std::move(real)), family_(family) {}
  void run(const Geometry& geometry, const Arguments& arguments) const override {
    last_run = &family_;
    family_.run(*real_, geometry, arguments);
  }

 private:
  std::unique_ptr<Kernel> real_;
  const PlantedFamily& family_;
};

class DeclaredTimings final : public TrialQueue {
 public:
  using TrialQueue::TrialQueue;

  [[nodiscard]] Sampler sampler(const Launch& launch, std::size_t /*sets*/, std::size_t /*calls*/) override {
    launch(0);
    return last_run->timing;
  }
};

class Planted final : public Family {
 public:
  explicit Planted(PlantedFamily description) : description_(std::move(description)) {}

  [[nodiscard]] std::string_view name() const override { return description_.name; }
  [[nodiscard]] Features features() const override { return dense_features; }
  [[nodiscard]] std::string_view rejects(const Task& /*task*/) const override { return {}; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return "8x8"; }
  void list(const Request& /*request*/, Candidates& candidates) const override {
    candidates.push_back(
        {.family = this, .seconds = description_.seconds, .workspace_bytes = description_.workspace_bytes});
  }
  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& /*candidate*/) const override {
    description_.on_build();
    const Candidate real =
        Request{.task = task, .limits = {.processors = 1}, .families = cpu().families().last(1)}.candidates().front();
    return std::make_unique<Wrapper>(real.family->build(task, real), description_);
  }

 private:
  PlantedFamily description_;
};

class PlantedBackend final : public Backend {
 public:
  explicit PlantedBackend(const std::vector<PlantedFamily>& families) {
    for (const PlantedFamily& family : families) families_.push_back(std::make_unique<Planted>(family));
  }

  [[nodiscard]] Device::Kind kind() const override { return Device::Kind::cpu; }
  [[nodiscard]] std::string name() const override { return "planted"; }
  [[nodiscard]] Properties properties() const override { return cpu().properties(); }
  /// Real devices that agree in model and identity have the same families, and the tuner counts on that.
  [[nodiscard]] std::uint64_t kernel_identity() const override {
    std::uint64_t identity = 0;
    for (const auto& family : families_) identity = mix(identity, hash_bytes(family->name()));
    return identity;
  }
  [[nodiscard]] Families families() const override { return families_; }
  [[nodiscard]] int default_alignment() const override { return cpu().default_alignment(); }
  [[nodiscard]] int processors(int limit) const override { return cpu().processors(limit); }
  [[nodiscard]] void* allocate(std::size_t bytes) const override { return cpu().allocate(bytes); }
  void release(void* memory) const noexcept override { cpu().release(memory); }
  void write(Memory destination, std::span<const std::byte> source) const override { cpu().write(destination, source); }
  void read(std::span<std::byte> destination, ConstMemory source) const override { cpu().read(destination, source); }
  void launch(const Kernel* kernel, const Geometry& geometry, const Arguments& arguments,
              const Stream& stream) const override {
    cpu().launch(kernel, geometry, arguments, stream);
  }
  void synchronize(void* /*stream*/) const override {}
  [[nodiscard]] std::unique_ptr<TrialQueue> make_trial_queue() const override {
    return std::make_unique<DeclaredTimings>(*this);
  }

 private:
  std::vector<std::unique_ptr<Family>> families_;
};

}  // namespace

Device plant(const std::vector<PlantedFamily>& families) {
  return Access::make_device(std::make_unique<PlantedBackend>(families));
}

}  // namespace gemmsmith::test
