#include "tune/search/trial_operands.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "problem/types.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"
#include "tune/search/elements.hpp"

namespace gemmsmith::detail {
namespace {

/// A pattern has twice this prime many numbers, so that no two nearby rows or columns are alike.
constexpr std::size_t pattern_pairs = 32749;
constexpr std::size_t write_bytes = std::size_t{2} << 20U;
constexpr std::size_t window_bytes = std::size_t{64} << 10U;
constexpr std::size_t max_windows = 32;

std::size_t aligned(std::int64_t bytes) { return static_cast<std::size_t>(round_up(bytes, 256)); }

/// Integers and FP4 cannot hold small fractions, so they range up to this, and their scales make up for it.
constexpr double coarse_size = 3;
bool is_coarse(DType type) { return is_integer(type) || is_four_bits(type); }

/// Factors spread evenly between minus and plus this have sums with a variance of 1.
double factor_size(const Task& task) { return std::pow(9 / static_cast<double>(task.k), 0.25); }

bool has_memory(const Auxiliary& auxiliary) { return !auxiliary.on_host && auxiliary.role != Role::old_d; }

/// Groups of uneven sizes that fill the extent, as a trained router leaves them, or rows drawn from all of A.
std::vector<std::int32_t> plausible_indices(Role role, const Task& task) {
  std::mt19937_64 engine(static_cast<unsigned>(role));
  if (role != Role::group_ends) {
    std::vector<std::int32_t> rows(static_cast<std::size_t>(task.m));
    std::uniform_int_distribution<std::int32_t> any_row(0, static_cast<std::int32_t>(task.rows_of_a() - 1));
    std::ranges::generate(rows, [&] { return any_row(engine); });
    return rows;
  }
  std::vector<double> shares(static_cast<std::size_t>(task.batch[0]));
  std::uniform_real_distribution<double> any_share(0.5, 1.5);
  std::ranges::generate(shares, [&, total = 0.0]() mutable { return total += any_share(engine); });
  const std::int64_t extent = task.grouping == Grouping::m ? task.m : task.grouping == Grouping::n ? task.n : task.k;
  std::vector<std::int32_t> ends(shares.size());
  std::ranges::transform(shares, ends.begin(), [&](double share) {
    return static_cast<std::int32_t>(std::lround(share / shares.back() * static_cast<double>(extent)));
  });
  return ends;
}

struct Window {
  std::size_t offset;
  std::size_t bytes;
};

std::vector<Window> windows_of(std::size_t bytes) {
  if (bytes <= max_windows * window_bytes) return {{0, bytes}};
  std::vector<Window> pieces;
  pieces.reserve(max_windows);
  const std::size_t last = (bytes - window_bytes) / max_alignment;
  for (std::size_t index = 0; index < max_windows; ++index) {
    pieces.push_back({last * index / (max_windows - 1) * max_alignment, window_bytes});
  }
  return pieces;
}

/// `bytes` of the endless repetition of a pattern, from `offset` on.
std::vector<std::byte> repeat(const std::vector<std::byte>& pattern, std::size_t offset, std::size_t bytes) {
  std::vector<std::byte> result;
  result.reserve(bytes);
  for (offset %= pattern.size(); result.size() < bytes; offset = 0) {
    const auto piece = std::span(pattern).subspan(offset, std::min(pattern.size() - offset, bytes - result.size()));
    result.insert(result.end(), piece.begin(), piece.end());
  }
  return result;
}

}  // namespace

ScratchSource scratch_source(const Backend& backend, const Allocator& allocator, void* stream) {
  return [&backend, allocator, stream](std::size_t bytes) -> std::shared_ptr<void> {
    backend.synchronize(stream);
    if (allocator.allocate == nullptr) return {backend.allocate(bytes), [&](void* memory) { backend.release(memory); }};
    void* const given = allocator.allocate(allocator.context, bytes, stream);
    if (given == nullptr) fail(Status::out_of_memory, "the allocator has no ", bytes, " bytes");
    std::shared_ptr<void> owner(given, [=](void* memory) { allocator.release(allocator.context, memory, stream); });
    backend.synchronize(stream);
    return owner;
  };
}

TrialOperands::Range TrialOperands::range_of(const Auxiliary& auxiliary) const {
  const auto scale_for = [&](DType type) {
    const double unit = is_coarse(type) ? factor_size(task_) / coarse_size : 1;
    return Range{unit / 2, unit * 3 / 2};
  };
  if (auxiliary.role == Role::a_scale) return scale_for(task_.a.type);
  if (auxiliary.role == Role::b_scale) return scale_for(task_.b.type);
  // Random group sums are not those of A, which makes no difference when they multiply zeros.
  if (auxiliary.role == Role::b_zero_point && task_.formula.find(Role::a_group_sums) != nullptr) return {0, 0};
  if (is_integer(auxiliary.layout.type)) return {0, auxiliary.layout.type == DType::boolean ? 1 : coarse_size};
  return auxiliary.role == Role::bias ? Range{-1, 1} : Range{0.5, 1.5};
}

void TrialOperands::add(const Footprint& footprint, Range values, bool is_output) {
  const auto& [layout, rows, columns, batch] = footprint;
  if (layout.type == DType::u4 || layout.type == DType::u8) values.low = std::max(values.low, 0.0);
  Operand& operand = operands_.emplace_back(Operand{footprint, values, is_output});
  const Bounds addressed = bounds_of(footprint_at_address(layout, rows, columns, batch));
  const Bounds elements = layout.pointer_array ? bounds_of({layout, rows, columns, {}}) : addressed;
  operand.origin = aligned(-elements.begin);
  operand.set_bytes = operand.element_bytes = operand.origin + aligned(elements.end + max_alignment);
  if (layout.pointer_array) {
    operand.element_bytes *= static_cast<std::size_t>(batch.count());
    operand.set_bytes = operand.element_bytes + aligned(addressed.end - addressed.begin);
  }
}

TrialOperands::TrialOperands(const Task& task, TrialQueue& queue, const ScratchSource& source,
                             std::optional<int> rotating_mebibytes, std::size_t workspace_bytes)
    : task_(task), queue_(queue) {
  const auto factor_range = [&](DType type) {
    const double size = is_coarse(type) ? coarse_size : factor_size(task);
    return Range{-size, size};
  };
  add({task.d, task.m, task.n, task.batch_of_d()}, {-1, 1}, true);
  add({task.a, task.rows_of_a(), task.k, task.batch}, factor_range(task.a.type));
  add({task.b, task.k, task.n, task.batch}, factor_range(task.b.type));
  if (task.has_own_c) add({task.c, task.m, task.n, task.batch}, {-1, 1});
  for (const Auxiliary& auxiliary : task.formula.auxiliaries) {
    if (!has_memory(auxiliary)) continue;
    for (int copy = 0; copy < (task.formula.has_twin(auxiliary.role) ? 2 : 1); ++copy)
      add(footprint_of(auxiliary, task), range_of(auxiliary), is_output(auxiliary.role));
    if (is_index(auxiliary.role)) operands_.back().indices = plausible_indices(auxiliary.role, task);
  }
  if (task.formula.gate && !task.formula.gate->is_interleaved)
    add({task.b, task.k, task.n, task.batch}, factor_range(task.b.type));

  std::size_t set_bytes = 0;
  for (const Operand& operand : operands_) set_bytes += operand.set_bytes;
  const std::size_t max_bytes = queue.max_bytes();
  if (set_bytes > max_bytes) {
    fail(Status::out_of_memory, "they take ", set_bytes >> 20U, " MiB, and trials may have ", max_bytes >> 20U);
  }
  const std::size_t max_sets = std::min<std::size_t>(max_bytes / set_bytes, 4096);
  if (workspace_bytes != 0) workspace_ = source(workspace_bytes);
  const std::size_t sets =
      allocate(source, rotating_mebibytes
                           ? std::min((static_cast<std::size_t>(*rotating_mebibytes) << 20U) / set_bytes + 1, max_sets)
                           : queue.cold_sets(task, set_bytes));
  unsigned seed = 0;
  for (Operand& operand : operands_) fill(operand, sets, ++seed);
  for (std::size_t set = 0; set < sets; ++set) sets_.push_back(place(set, false));
  barely_aligned_ = place(0, true);
}

std::size_t TrialOperands::allocate(const ScratchSource& source, std::size_t sets) {
  for (;; sets /= 2) {
    try {
      for (Operand& operand : operands_) operand.memory = source(sets * operand.set_bytes);
      return sets;
    } catch (const Error& error) {
      if (error.status() != Status::out_of_memory || sets == 1) throw;
      for (Operand& operand : operands_) operand.memory.reset();
    }
  }
}

void TrialOperands::fill(Operand& operand, std::size_t sets, unsigned seed) {
  const auto& [layout, rows, columns, batch] = operand.footprint;
  const std::size_t total = sets * operand.set_bytes;
  std::mt19937_64 engine(seed);
  std::uniform_real_distribution<double> distribution(operand.values.low, operand.values.high);
  std::vector<double> numbers(2 * std::min(pattern_pairs, total));
  std::ranges::generate(numbers, [&] { return distribution(engine); });
  operand.pattern = encode_numbers(layout.type, numbers);
  const std::size_t period = operand.pattern.size();
  const std::vector<std::byte> piece = repeat(operand.pattern, 0, std::min(total, write_bytes / period * period));
  for (std::size_t offset = 0; offset < total; offset += piece.size()) {
    queue_.write({operand.memory.get(), offset}, std::span(piece).first(std::min(piece.size(), total - offset)));
  }
  for (std::size_t start = 0; start < total && !operand.indices.empty(); start += operand.set_bytes)
    queue_.write({operand.memory.get(), start + operand.origin}, std::as_bytes(std::span(operand.indices)));
  if (!layout.pointer_array) return;

  const Bounds entries = bounds_of(footprint_at_address(layout, rows, columns, batch));
  constexpr std::int64_t entry_bytes = sizeof(void*);
  std::vector<const std::byte*> pointers(static_cast<std::size_t>((entries.end - entries.begin) / entry_bytes));
  const std::size_t matrix_bytes = operand.element_bytes / static_cast<std::size_t>(batch.count());
  for (std::size_t start = 0; start < total; start += operand.set_bytes) {
    for (std::int64_t index = 0; index < batch.count(); ++index) {
      const std::int64_t entry = batch_offset(batch, layout.batch_strides, index) - entries.begin / entry_bytes;
      pointers[static_cast<std::size_t>(entry)] = address(
          Memory(operand.memory.get(), start + static_cast<std::size_t>(index) * matrix_bytes + operand.origin));
    }
    queue_.write({operand.memory.get(), start + operand.element_bytes}, std::as_bytes(std::span(pointers)));
  }
}

TrialOperands::Set TrialOperands::place(std::size_t set, bool is_barely_aligned) const {
  auto operand = operands_.begin();
  const auto next = [&]() -> Memory {
    const auto& [layout, rows, columns, batch] = operand->footprint;
    const bool is_shifted = is_barely_aligned && operand->indices.empty();
    std::size_t offset = operand->origin + static_cast<std::size_t>(is_shifted ? layout.alignment : 0);
    if (layout.pointer_array) {
      offset = operand->element_bytes +
               static_cast<std::size_t>(-bounds_of(footprint_at_address(layout, rows, columns, batch)).begin);
    }
    offset += set * operand->set_bytes;
    return {(operand++)->memory.get(), offset};
  };
  Set placed;
  Arguments& arguments = placed.arguments;
  arguments.d = next();
  arguments.a = next();
  arguments.b = next();
  arguments.c = task_.has_own_c ? next() : arguments.d;
  for (const Auxiliary& auxiliary : task_.formula.auxiliaries) {
    const double value = range_of(auxiliary).high;
    if (auxiliary.role == Role::old_d) {
      placed.auxiliaries.push_back({arguments.d, value, &task_.d.batch_strides});
    } else {
      placed.auxiliaries.push_back({has_memory(auxiliary) ? next() : Memory(), value, &auxiliary.layout.batch_strides});
    }
    if (!task_.formula.gate) continue;
    AuxiliaryData& twin = placed.gate_auxiliaries.emplace_back(placed.auxiliaries.back());
    if (has_memory(auxiliary) && task_.formula.has_twin(auxiliary.role)) twin.memory = next();
  }
  if (task_.formula.gate && task_.formula.gate->is_interleaved) {
    arguments.gate_factor = {arguments.b.base, arguments.b.offset / max_alignment * max_alignment};
    arguments.b.offset = arguments.gate_factor.offset + static_cast<std::size_t>(bytes_of(task_.b.type));
  } else if (task_.formula.gate) {
    arguments.gate_factor = next();
  }
  arguments.gate_auxiliaries = placed.gate_auxiliaries.data();
  arguments.auxiliaries = placed.auxiliaries.data();
  arguments.alpha = 1.0;
  arguments.workspace = workspace_.get();
  arguments.stream = queue_.stream();
  return placed;
}

void TrialOperands::restore_outputs() {
  for (const Operand& operand : operands_) {
    if (!operand.is_output) continue;
    for (const auto& [offset, bytes] : windows_of(operand.element_bytes)) {
      queue_.write({operand.memory.get(), offset}, repeat(operand.pattern, offset, bytes));
    }
  }
}

std::vector<TrialOperands::Output> TrialOperands::read_outputs() {
  std::vector<Output> outputs;
  for (const Operand& operand : operands_) {
    if (!operand.is_output) continue;
    std::vector<std::byte> contents;
    for (const auto& [offset, bytes] : windows_of(operand.element_bytes)) {
      contents.resize(contents.size() + bytes);
      queue_.read(std::span(contents).last(bytes), {operand.memory.get(), offset});
    }
    const DType type = operand.footprint.layout.type;
    outputs.push_back({type, decode_numbers(type, contents)});
  }
  return outputs;
}

}  // namespace gemmsmith::detail
