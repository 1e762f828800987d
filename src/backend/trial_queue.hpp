// How the tuner runs and times kernels on a device.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "gemmsmith/device.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail {

class Backend;

/// A queue apart from the caller's work, used by the thread that made it. This class suits the CPU; a device with its
/// own clock overrides it.
class TrialQueue {
 public:
  /// Queues one product, on the operand set of that number.
  using Launch = std::function<void(std::size_t set)>;
  /// Takes one timing: the seconds of one product, averaged over several.
  using Sampler = std::function<double()>;

  explicit TrialQueue(const Backend& backend) : backend_(backend) {}
  virtual ~TrialQueue() = default;
  TrialQueue(const TrialQueue&) = delete;
  TrialQueue& operator=(const TrialQueue&) = delete;

  [[nodiscard]] virtual void* stream() const { return nullptr; }
  /// Copies follow the queue's work, and are complete on return.
  virtual void write(Memory destination, std::span<const std::byte> source);
  virtual void read(std::span<std::byte> destination, ConstMemory source);

  /// The time for one problem's trials, unless the user sets it.
  [[nodiscard]] virtual double usual_seconds() const { return 0.5; }
  /// The most memory for trials. A host grants more than it has, and then ends the process.
  [[nodiscard]] virtual std::size_t max_bytes() const;
  /// How many sets of operands, each of `set_bytes`, leave the caches as cold as a program finds them.
  [[nodiscard]] virtual std::size_t cold_sets(const Geometry& geometry, std::size_t set_bytes) const;
  /// Each timing covers at least `calls` products, which rotate through `sets` sets. It must not outlive the queue.
  [[nodiscard]] virtual Sampler sampler(const Launch& launch, std::size_t sets, std::size_t calls);

 private:
  const Backend& backend_;
  /// Shared by the samplers, so that none finds the set that another has just read.
  std::size_t next_set_ = 0;
};

}  // namespace gemmsmith::detail
