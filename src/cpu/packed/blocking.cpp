#include "cpu/packed/blocking.hpp"

#include <unistd.h>

#include <algorithm>

#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {

std::int64_t l2_bytes() {
  static const auto bytes =
      std::clamp<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, Blocking::max_block_bytes);
  return bytes;
}

int unit_bytes(const Microkernel& kernel) { return bytes_of(static_cast<DType>(kernel.accumulator_type)); }

Blocking blocking_for(const Microkernel& kernel, int units, std::int64_t block_bytes, bool packs_a) {
  const std::int64_t panel = panel_columns(kernel);
  const std::int64_t panels =
      std::max<std::int64_t>(block_bytes / (std::int64_t{units} * unit_bytes(kernel) * panel), 1);
  return {&kernel, units * kernel.steps_per_unit, static_cast<int>(panels * panel), packs_a};
}

Blocking usual_blocking(const Microkernel& kernel, std::int64_t k) {
  // A shallow product gets wider blocks, so that it writes longer runs of D.
  const auto units =
      std::clamp<std::int64_t>(round_up(divide_up(k, kernel.steps_per_unit), 64), 64, Blocking::usual_units);
  // A block holds few of the widest panels, so a packed micro-panel of A would be used too seldom to repay its copy.
  return blocking_for(kernel, static_cast<int>(units), l2_bytes() / 2, kernel.vectors < 4);
}

std::int64_t even_part(std::int64_t total, std::int64_t limit, std::int64_t step) {
  return total <= limit ? total : round_up(divide_up(total, divide_up(total, limit)), step);
}

std::int64_t k_block_depth(const Blocking& blocking, std::int64_t depth) {
  return even_part(depth, blocking.depth, std::max(16 * blocking.microkernel->steps_per_unit, widening_run));
}

}  // namespace gemmsmith::detail::cpu
