// What the planner and the public entry points need from a device.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backend/family.hpp"
#include "backend/trial_queue.hpp"
#include "gemmsmith/device.hpp"
#include "problem/conversion.hpp"
#include "problem/routing.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail {

using Properties = std::vector<std::pair<std::string, std::string>>;

/// Where an operand starts, in a form that tells its alignment and its distance from others. All zero for null.
struct Place {
  const void* buffer = nullptr;  ///< Null if memory is addressed by pointers. Distinct buffers do not overlap.
  std::uintptr_t address = 0;

  bool operator==(const Place&) const = default;
};

class Backend {
 public:
  enum class Addressing : std::uint8_t { pointers, buffers };

  explicit Backend(Addressing addressing = Addressing::pointers) : addressing_(addressing) {}
  virtual ~Backend() = default;

  [[nodiscard]] virtual Device::Kind kind() const = 0;
  [[nodiscard]] virtual std::string name() const = 0;
  /// The first is the model.
  [[nodiscard]] virtual Properties properties() const = 0;
  /// Tuning results are shared among devices of one model.
  [[nodiscard]] const std::string& model() const {
    std::call_once(model_is_known_, [&] { model_ = properties().front().second; });
    return model_;
  }
  /// Changes with the source of the kernels that are compiled at run time, and with their compiler.
  [[nodiscard]] virtual std::uint64_t kernel_identity() const { return 0; }

  /// The catalog: each adapter before what it may delegate to, and the general family last.
  [[nodiscard]] virtual Families families() const = 0;
  /// Changes whenever a setting changes what the families accept, so that cached plans no longer match.
  [[nodiscard]] virtual int catalog_revision() const { return 0; }
  /// What a promised alignment of 0 stands for.
  [[nodiscard]] virtual int default_alignment() const = 0;
  /// How many processors a plan gets under a limit, which is 0 for none.
  [[nodiscard]] virtual int processors(int limit) const = 0;

  /// Where buffers know their size, it refuses an operand whose `bounds` reach outside. `name` is for that message.
  [[nodiscard]] Place place_of(const char* name, ConstMemory memory, const Bounds& bounds) const {
    if (memory.base == nullptr) return {};
    if (addressing_ == Addressing::buffers) [[unlikely]]
      return locate(name, memory, bounds);
    return {nullptr, reinterpret_cast<std::uintptr_t>(memory.base) + memory.offset};
  }

  [[nodiscard]] virtual void* allocate(std::size_t bytes) const = 0;
  virtual void release(void* memory) const noexcept = 0;
  /// Memory that is valid in the order of `stream`.
  [[nodiscard]] virtual void* allocate_on(void* /*stream*/, std::size_t bytes) const { return allocate(bytes); }
  virtual void release_on(void* /*stream*/, void* memory) const noexcept { release(memory); }
  virtual void write(Memory destination, std::span<const std::byte> source) const = 0;
  virtual void read(std::span<std::byte> destination, ConstMemory source) const = 0;

  /// A kernel that does this one conversion. Of what launch() gives it, it uses only the stream.
  [[nodiscard]] virtual std::unique_ptr<Kernel> converter(const Conversion& /*conversion*/) const {
    fail(Status::unsupported, name(), " cannot repack or quantise");
  }
  /// One that does two quantisations of one source together, or null if that would gain nothing.
  [[nodiscard]] virtual std::unique_ptr<Kernel> double_converter(const Conversion& /*first*/,
                                                                 const Conversion& /*second*/) const {
    return nullptr;
  }
  // Likewise for these two.
  [[nodiscard]] virtual std::unique_ptr<Kernel> router(const Routing& /*routing*/) const {
    fail(Status::unsupported, name(), " cannot route tokens");
  }
  [[nodiscard]] virtual std::unique_ptr<Kernel> combiner(const Combination& /*combination*/) const {
    fail(Status::unsupported, name(), " cannot combine rows");
  }

  /// Runs a kernel between the stream's events. `kernel` is null if D is empty.
  virtual void launch(const Kernel* kernel, const Geometry& geometry, const Arguments& arguments,
                      const Stream& stream) const = 0;
  virtual void synchronize(void* stream) const = 0;

  /// What a run with these arguments would launch. It runs nothing, and reads no operand.
  [[nodiscard]] virtual std::vector<KernelResources> resources(const Kernel& /*kernel*/, const Geometry& /*geometry*/,
                                                               const Arguments& /*arguments*/) const {
    return {};
  }

  /// Whether nothing may be tuned just now, as when work on the stream is being recorded for replay.
  [[nodiscard]] virtual bool forbids_trials(void* /*stream*/) const { return false; }
  /// At most one exists at a time, unless a family needs proof.
  [[nodiscard]] virtual std::unique_ptr<TrialQueue> make_trial_queue() const {
    return std::make_unique<TrialQueue>(*this);
  }

 protected:
  /// place_of() for a back end of buffers.
  [[nodiscard]] virtual Place locate(const char* /*name*/, ConstMemory memory, const Bounds& /*bounds*/) const {
    return {memory.base, memory.offset};
  }

 private:
  Addressing addressing_;
  mutable std::once_flag model_is_known_;
  mutable std::string model_;
};

}  // namespace gemmsmith::detail
