// The layouts in which a device multiplies fastest.
#include "api/device_state.hpp"
#include "gemmsmith/weights.hpp"
#include "problem/layouts.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith {
namespace {

using namespace detail;

/// Lines start on cache lines. They are kept off multiples of 1 KiB on a CPU, where they would share cache sets.
std::int64_t leading_for(const Device& device, DType type, std::int64_t length) {
  const std::int64_t bytes = divide_up(length, 2) * facts(type).bits / 4;
  std::int64_t padded = round_up(bytes, bytes > 32 ? 64 : max_alignment);
  if (device.kind() == Device::Kind::cpu && padded % 1024 == 0) padded += 64;
  return padded * 8 / facts(type).bits;
}

}  // namespace

Layouts best_layouts(const Device& device, const Problem& problem, Weights weights) {
  const Backend& backend = Access::backend(device);
  Problem chosen = problem;
  chosen.a = {.type = problem.a.type};
  chosen.b = {.type = problem.b.type};
  normalise(chosen, backend.default_alignment());  // The extents are safe to multiply after this.
  const std::int64_t a_leading = leading_for(device, problem.a.type, problem.k);
  const std::int64_t b_leading = leading_for(device, problem.b.type, problem.k);
  chosen.a =
      batched_like(problem.a, Layout::row_major(problem.a.type, a_leading), problem.m * a_leading, problem.batch);
  chosen.b =
      batched_like(problem.b, Layout::column_major(problem.b.type, b_leading), problem.n * b_leading, problem.batch);
  if (weights == Weights::strided) return {chosen.a, chosen.b};
  const Task task = normalise(chosen, backend.default_alignment());
  for (const auto& family : backend.families()) {
    if (const std::uint64_t packing = family->packing_for(task); packing != 0) {
      const Layout packed = packed_layout(problem.b.type, packing, problem.k);
      return {chosen.a, batched_like(problem.b, packed, packed_elements(packed, problem.k, problem.n), problem.batch)};
    }
  }
  return {chosen.a, chosen.b};
}

}  // namespace gemmsmith
