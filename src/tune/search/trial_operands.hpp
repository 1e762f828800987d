// The tuner's own operands, so that no trial touches the caller's.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "backend/backend.hpp"
#include "gemmsmith/matmul.hpp"
#include "problem/footprint.hpp"

namespace gemmsmith::detail {

/// Gives device memory that the last owner releases. Throws Status::out_of_memory if there is none.
using ScratchSource = std::function<std::shared_ptr<void>(std::size_t bytes)>;

/// Memory from the caller's allocator if it has functions, else the device's. The work queued on `stream` is complete
/// whenever memory is given out, since trials run on another.
ScratchSource scratch_source(const Backend& backend, const Allocator& allocator, void* stream);

/// Sets of operands with the task's types and strides, filled with random numbers whose product is of the order of 1.
class TrialOperands {
 public:
  /// Takes fewer sets than wanted if memory is short, and throws Status::out_of_memory if not even one fits.
  TrialOperands(const Task& task, TrialQueue& queue, const ScratchSource& source, std::optional<int> rotating_mebibytes,
                std::size_t workspace_bytes);

  [[nodiscard]] std::size_t sets() const { return sets_.size(); }
  /// With an alpha of 1 and a beta of 0.
  [[nodiscard]] const Arguments& arguments(std::size_t set) const { return sets_[set].arguments; }
  /// The first set, with each operand aligned no better than the task promises. The next two concern this one.
  [[nodiscard]] const Arguments& barely_aligned() const { return barely_aligned_.arguments; }

  struct Output {
    DType type;
    std::vector<double> numbers;  ///< All of it if it is small, else pieces from all over it, both ends among them.
  };
  /// D, then any other output.
  [[nodiscard]] std::vector<Output> read_outputs();
  /// Puts back the first contents of what read_outputs() returns.
  void restore_outputs();

 private:
  struct Range {
    double low;
    double high;
  };
  struct Operand {
    Footprint footprint;
    Range values;
    bool is_output = false;
    std::size_t origin = 0;  ///< From the start of a set's elements to the first one.
    std::size_t element_bytes = 0;
    std::size_t set_bytes = 0;  ///< The elements, then the array of pointers if there is one.
    std::shared_ptr<void> memory{};
    std::vector<std::byte> pattern{};     ///< The elements repeat it.
    std::vector<std::int32_t> indices{};  ///< If there are any, they are its first elements instead.
  };
  struct Set {
    Arguments arguments{};
    std::vector<AuxiliaryData> auxiliaries{};
    std::vector<AuxiliaryData> gate_auxiliaries{};
  };

  [[nodiscard]] Range range_of(const Auxiliary& auxiliary) const;
  void add(const Footprint& footprint, Range values, bool is_output = false);
  [[nodiscard]] std::size_t allocate(const ScratchSource& source, std::size_t sets);
  void fill(Operand& operand, std::size_t sets, unsigned seed);
  [[nodiscard]] Set place(std::size_t set, bool is_barely_aligned) const;

  const Task& task_;
  TrialQueue& queue_;
  /// D, A, B, C if it has its own layout, the auxiliary operands that have memory, each before its twin, and a gate's
  /// B.
  std::vector<Operand> operands_;
  std::shared_ptr<void> workspace_;
  std::vector<Set> sets_;
  Set barely_aligned_;
};

}  // namespace gemmsmith::detail
