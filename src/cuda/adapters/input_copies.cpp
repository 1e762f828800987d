#include "cuda/adapters/input_copies.hpp"

#include <algorithm>
#include <limits>

#include "cuda/common/strided_operands.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// Rows that start on cache lines are loaded faster than those that are merely aligned.
constexpr int line_bytes = WorkspaceLayout::alignment;

}  // namespace

InputCopy::InputCopy(const Layout& lines, std::int64_t count, std::int64_t k, const Batch& batch, const CopyForm& form)
    : form_(form) {
  resize(lines, count, k, batch);
  const int element = bytes_of(form.type);
  const std::int64_t row_bytes = padded_columns() * (form.is_split ? 3 : 1) * element;
  pitch_ = round_up(row_bytes, row_bytes < line_bytes / 2 ? max_alignment : line_bytes) / element;
  transposes_ =
      rows_ > 1 && original_.row_stride != 0 && std::abs(original_.row_stride) < std::abs(original_.column_stride);
}

void InputCopy::resize(const Layout& lines, std::int64_t count, std::int64_t k, const Batch& batch) {
  original_ = form_.is_k_major ? lines : transposed(lines);
  rows_ = form_.is_k_major ? count : k;
  columns_ = form_.is_k_major ? k : count;
  for (std::size_t dimension = 0; dimension < max_batch_rank; ++dimension) {
    distinct_.extents[dimension] = lines.batch_strides[dimension] == 0 ? 1 : batch[dimension];
  }
}

repack::Tile InputCopy::tile() const { return repack::tile_for(transposes_, bytes_of(original_.type)); }
/// The kernel stores pairs.
std::int64_t InputCopy::padded_columns() const { return round_up(columns_, form_.is_split ? repack::piece_length : 2); }
std::int64_t InputCopy::tiles_across() const { return divide_up(columns_, tile().columns); }
std::int64_t InputCopy::tiles_down() const { return divide_up(rows_, tile().rows); }

std::size_t InputCopy::bytes() const {
  return static_cast<std::size_t>(round_up(distinct_.count() * rows_ * pitch_ * bytes_of(form_.type), line_bytes));
}

double InputCopy::microseconds(const PassCosts& costs) const {
  const auto read = static_cast<double>(distinct_.count() * rows_ * columns_ * bytes_of(original_.type));
  const auto places = static_cast<double>(tiles() * tile().rows * tile().columns);
  return 1e-6 *
         (costs.per_copied_megabyte * (read + static_cast<double>(bytes())) + costs.per_million_copied_places * places);
}

Layout InputCopy::lines() const {
  Layout copy = Layout::row_major(form_.type, pitch_);
  copy.alignment = max_alignment;
  copy.conjugate = original_.conjugate;
  copy.batch_strides = dense_strides(distinct_, rows_ * pitch_);
  return form_.is_k_major ? copy : transposed(copy);
}

std::int64_t InputCopy::depth() const {
  if (form_.is_split) return 3 * padded_columns();
  return form_.is_k_major ? columns_ : rows_;
}

repack::Job InputCopy::job(ConstMemory original, std::byte* copy) const {
  return {.source = strided(original, original_),
          .batch = extents_of(distinct_),
          .copy = copy,
          .rows = rows_,
          .columns = columns_,
          .padded_columns = padded_columns(),
          .pitch = pitch_,
          .tiles_across = static_cast<unsigned>(tiles_across()),
          .tiles_down = static_cast<unsigned>(tiles_down()),
          .tiles = static_cast<unsigned>(tiles())};
}

InputCopies::InputCopies(const Geometry& geometry, const CopyForm& a, const CopyForm& b) {
  if (a.is_copied) a_.emplace(geometry.a, geometry.rows_of_a(), geometry.k, geometry.batch, a);
  if (b.is_copied) b_.emplace(transposed(geometry.b), geometry.n, geometry.k, geometry.batch, b);
}

InputCopies InputCopies::resized(const Geometry& geometry) const {
  InputCopies copies = *this;
  if (copies.a_) copies.a_->resize(geometry.a, geometry.rows_of_a(), geometry.k, geometry.batch);
  if (copies.b_) copies.b_->resize(transposed(geometry.b), geometry.n, geometry.k, geometry.batch);
  return copies;
}

bool InputCopies::is_possible() const { return tiles() <= std::numeric_limits<int>::max(); }

double InputCopies::seconds(const PassCosts& costs) const {
  return 1e-6 * (costs.copy_launch + (a_ ? a_->microseconds(costs) : 0) + (b_ ? b_->microseconds(costs) : 0));
}

void InputCopies::substitute(Geometry& geometry) const {
  if (a_) geometry.a = a_->lines();
  if (b_) geometry.b = transposed(b_->lines());
  if (a_) geometry.k = a_->depth();
}

KernelSource InputCopies::source() const {
  const auto source_type = [](const std::optional<InputCopy>& copy) {
    return copy ? static_cast<int>(copy->source_type()) : -1;
  };
  const auto copy_type = [](const std::optional<InputCopy>& copy) {
    return copy ? static_cast<int>(copy->form().type) : -1;
  };
  return {"repack",
          {{"a_type", source_type(a_)},
           {"b_type", source_type(b_)},
           {"a_copy_type", copy_type(a_)},
           {"b_copy_type", copy_type(b_)},
           {"a_transposes", a_ && a_->transposes()},
           {"b_transposes", b_ && b_->transposes()},
           {"splits", a_ && a_->form().is_split}}};
}

void InputCopies::launch(const Function& function, Arguments& arguments, std::byte* region, std::byte* skip_flag,
                         int max_blocks) const {
  const repack::Parameters parameters{.a = a_ ? a_->job(arguments.a, region) : repack::Job{},
                                      .b = b_ ? b_->job(arguments.b, region + a_bytes()) : repack::Job{},
                                      .skip_flag = reinterpret_cast<unsigned char*>(skip_flag)};
  if (a_) arguments.a = parameters.a.copy;
  if (b_) arguments.b = parameters.b.copy;
  if (skip_flag != nullptr) max_blocks = std::min(max_blocks, skip_flag_bytes);
  if (tiles() != 0)
    function.launch({static_cast<int>(std::min<std::int64_t>(tiles(), max_blocks)), repack::threads}, &parameters,
                    arguments.stream);
}

}  // namespace gemmsmith::detail::cuda
