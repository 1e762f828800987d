#include "cpu/split_k.hpp"

#include <algorithm>

namespace gemmsmith::detail::cpu {
namespace {

template <class Number>
void add_into(std::byte* totals, const std::byte* terms, std::int64_t bytes) {
  auto* const first = reinterpret_cast<Number*>(totals);
  std::transform(first, reinterpret_cast<Number*>(totals + bytes), reinterpret_cast<const Number*>(terms), first,
                 std::plus());
}

}  // namespace

int split_k_parts(const Task& task, int threads) {
  const std::int64_t outputs = task.m * task.n * task.batch.count();
  if (task.k < 4096 || outputs == 0 || outputs > task.k / 4) return 1;
  return static_cast<int>(std::min<std::int64_t>(threads, task.k / 2048));
}

std::size_t split_k_workspace_bytes(const Task& task, int parts) {
  if (parts == 1) return 0;
  return static_cast<std::size_t>(task.m * task.n * task.batch.count() * parts * bytes_of(compute_type(task)));
}

Matrix SplitK::partial_sums(std::int64_t matrix, std::int64_t part) const {
  const std::int64_t bytes = geometry_.m * geometry_.n * bytes_of(context_.compute);
  return {address(arguments_.workspace) + (matrix * parts_ + part) * bytes,
          Layout::row_major(context_.compute, geometry_.n)};
}

void SplitK::reduce() const {
  const DType type = context_.compute;
  const auto add = type == DType::s32      ? add_into<std::uint32_t>
                   : type == DType::s64    ? add_into<std::uint64_t>
                   : facts(type).is_double ? add_into<double>
                                           : add_into<float>;
  for (std::int64_t matrix = 0; matrix < geometry_.batch.count(); ++matrix) {
    const Matrix total = partial_sums(matrix, 0);
    const TileEpilogue epilogue(context_, geometry_, arguments_, matrix);
    const Block<std::byte> all{{0, 0, geometry_.n}, geometry_.m, total.data, total.row_bytes()};
    for_each_written_block(context_.task.triangle, all, bytes_of(type), [&](const Block<std::byte>& block) {
      for (int part = 1; part < parts_; ++part) {
        add(block.data, partial_sums(matrix, part).at(block.first.row, block.first.column),
            block.rows * block.first.count * bytes_of(type));
      }
      epilogue.apply(block);
    });
  }
}

}  // namespace gemmsmith::detail::cpu
