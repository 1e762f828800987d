// Other libraries, loaded at run time to be measured beside this one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/timers/timer.hpp"

namespace gemmsmith::cli {

class Peer {
 public:
  virtual ~Peer() = default;

  [[nodiscard]] virtual std::string name() const = 0;

  /// The peer's ways to compute the problem, of which the fastest counts. None if it cannot.
  [[nodiscard]] virtual std::vector<Call> calls_for(const Problem& problem) const = 0;
};

std::unique_ptr<Peer> load_blas(const std::string& path, int threads);

/// Offers the first `algorithms` that cuBLASLt's heuristic suggests. The device's context must be current.
std::unique_ptr<Peer> load_cublas(const Device& device, int algorithms);

std::unique_ptr<Peer> load_clblast(const Device& device);

/// Whether the problem is alpha * A * B + beta * C and no more, with nothing packed.
bool has_no_formula(const Problem& problem);

/// A problem in the terms of the BLAS, where everything is column-major. A row-major D is computed as its transpose.
struct BlasProblem {
  struct Input {
    char operation;  ///< 'N', 'T' or 'C'.
    std::int64_t leading;
    std::int64_t batch_stride;
    DType type;
  };
  bool is_swapped;  ///< The first input is B.
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::int64_t matrices;
  Input first;
  Input second;
  Input result;

  /// Nothing if the BLAS cannot describe the layouts. Scales and epilogues are not looked at.
  static std::optional<BlasProblem> of(const Problem& problem);
};

/// For devices whose memory is addressed by pointers.
inline const std::byte* pointer_to(ConstMemory memory) {
  return static_cast<const std::byte*>(memory.base) + memory.offset;
}
inline std::byte* pointer_to(Memory memory) { return static_cast<std::byte*>(memory.base) + memory.offset; }

/// alpha or beta as a BLAS takes it: in f32 or f64 parts, the real one first.
class BlasScalar {
 public:
  BlasScalar(Scalar value, bool is_double) : wide_(value), narrow_(value), is_double_(is_double) {}
  [[nodiscard]] const void* address() const { return is_double_ ? static_cast<const void*>(&wide_) : &narrow_; }

 private:
  std::complex<double> wide_;
  std::complex<float> narrow_;
  bool is_double_;
};

}  // namespace gemmsmith::cli
