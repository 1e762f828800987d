#include "cpu/converter.hpp"

#include <cstring>

#include "cpu/kernels/epilogue_math.hpp"
#include "cpu/operands/input.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// Work goes along rows, so the conversion is transposed if its strided side is contiguous the other way.
Conversion along_rows(Conversion conversion) {
  if (conversion.runs_along_rows()) {
    return conversion;
  }
  std::swap(conversion.rows, conversion.columns);
  for (Layout* layout : {&conversion.from, &conversion.to, &conversion.range_layout}) *layout = transposed(*layout);
  for (std::optional<Auxiliary>* auxiliary : {&conversion.scale, &conversion.zero_point}) {
    if (!auxiliary->has_value()) continue;
    Auxiliary& table = **auxiliary;
    table.layout = transposed(table.layout);
    std::swap(table.group_rows, table.group_columns);
  }
  return conversion;
}

class Converter final : public Kernel {
 public:
  Converter(const Conversion& conversion, const ElementwiseKernels& elementwise)
      : job_(along_rows(conversion)), elementwise_(elementwise) {
    job_.from.conjugate = job_.to.conjugate = false;
  }

  void run(const Geometry& /*geometry*/, const Arguments& /*arguments*/) const override {
    for (std::int64_t matrix = 0; matrix < job_.batch.count() && job_.to.packing != 0; ++matrix)
      clear_spare_elements(matrix);
    if (job_.scale) {
      quantize(*job_.scale);
      return;
    }
    for_each_run([&](std::int64_t matrix, const Run& run) {
      Piece<std::array<std::uint64_t, 2>> codes;
      read_run(elementwise_, source(matrix), run, job_.from.type, codes.data());
      write_run(elementwise_, destination(matrix), run, job_.from.type, codes.data());
    });
  }

 private:
  [[nodiscard]] ConstMatrix source(std::int64_t matrix) const {
    return matrix_of(address(job_.source), job_.from, job_.batch, matrix);
  }
  [[nodiscard]] Matrix destination(std::int64_t matrix) const {
    return matrix_of(address(job_.destination), job_.to, job_.batch, matrix);
  }

  /// In blocks of rows, which keeps a transposed destination's cache lines until they are full.
  template <class Visit>
  void for_each_run(Visit visit) const {
    constexpr std::int64_t block_rows = 64;
    for (std::int64_t matrix = 0; matrix < job_.batch.count(); ++matrix) {
      for (std::int64_t first = 0; first < job_.rows; first += block_rows) {
        for_each_piece({first, 0, job_.columns}, [&](Run run, std::int64_t /*done*/) {
          for (; run.row < std::min(first + block_rows, job_.rows); ++run.row) visit(matrix, run);
        });
      }
    }
  }

  void clear_spare_elements(std::int64_t matrix) const {
    const std::int64_t rows = round_up(job_.rows, std::int64_t{1} << tile_bits(job_.to.packing, 0));
    const std::int64_t columns = round_up(job_.columns, std::int64_t{1} << tile_bits(job_.to.packing, 1));
    static constexpr Piece<std::array<std::uint64_t, 2>> zeros{};
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t first = row < job_.rows ? job_.columns : 0;
      for_each_piece({row, first, columns - first}, [&](const Run& run, std::int64_t /*done*/) {
        write_run(elementwise_, destination(matrix), run, job_.to.type, zeros.data());
      });
    }
  }

  /// Calls `visit(range, entry, values, count)` for each stretch of a run that lies in one group.
  template <class Visit>
  void for_each_group(const Auxiliary& scale, std::int64_t matrix, const Run& run, float* values, Visit visit) const {
    const Layout& layout = job_.range_layout;
    const std::int64_t row = scale.varies_by_row() ? run.row / scale.group_rows : 0;
    Range* const ranges = reinterpret_cast<Range*>(address(job_.ranges)) +
                          batch_offset(job_.batch, layout.batch_strides, matrix) + row * layout.row_stride;
    const std::int64_t group = scale.varies_by_column() ? scale.group_columns : job_.columns;
    for (std::int64_t done = 0, column = run.column / group; done < run.count; ++column) {
      const std::int64_t count = std::min(run.count - done, (column + 1) * group - run.column - done);
      visit(ranges[column * layout.column_stride], Run{row, column, 1}, values + done, count);
      done += count;
    }
  }

  void quantize(const Auxiliary& scale) const {
    std::memset(address(job_.ranges), 0, static_cast<std::size_t>(job_.range_count) * sizeof(Range));
    Piece<float> values;
    for_each_run([&](std::int64_t matrix, const Run& run) {
      read_run(elementwise_, source(matrix), run, DType::f32, values.data());
      for_each_group(scale, matrix, run, values.data(), widen_range);
    });
    for_each_run([&](std::int64_t matrix, const Run& run) {
      read_run(elementwise_, source(matrix), run, DType::f32, values.data());
      for_each_group(scale, matrix, run, values.data(),
                     [&](const Range& range, const Run& entry, float* group, std::int64_t count) {
                       normalise_group(scale, matrix, range, entry, std::span(group, static_cast<std::size_t>(count)));
                     });
      write_run(elementwise_, destination(matrix), run, DType::f32, values.data());
    });
  }

  static void widen_range(Range& range, const Run& /*entry*/, const float* values, std::int64_t count) {
    auto below = static_cast<int>(range.below);
    auto above = static_cast<int>(range.above);
    for (std::int64_t index = 0; index < count; ++index) {
      const auto bits = static_cast<int>(bits_of_float(values[index]));
      const int magnitude = (bits & 0x7FFFFFFF) < 0x7F800000 ? bits & 0x7FFFFFFF : 0;
      below = std::max(below, bits < 0 ? magnitude : 0);
      above = std::max(above, bits < 0 ? 0 : magnitude);
    }
    range = {static_cast<unsigned>(below), static_cast<unsigned>(above)};
  }

  /// Writes a group's entries, and brings its values to the destination's range.
  void normalise_group(const Auxiliary& auxiliary, std::int64_t matrix, const Range& range, const Run& entry,
                       std::span<float> values) const {
    const auto type = static_cast<int>(job_.to.type);
    const float least = -float_of_bits(range.below);
    const float scale = in_f32::choose_scale(type, static_cast<int>(job_.scale_grid()), job_.zero_point ? 1 : 0, least,
                                             float_of_bits(range.above));
    write_run(elementwise_, matrix_of(address(job_.scales), auxiliary.layout, job_.batch, matrix), entry, DType::f32,
              &scale);
    float zero_point = 0;
    if (job_.zero_point) {
      zero_point = static_cast<float>(in_f32::choose_zero_point(type, scale, least));
      write_run(elementwise_, matrix_of(address(job_.zero_points), job_.zero_point->layout, job_.batch, matrix), entry,
                DType::f32, &zero_point);
    }
    // The steps of quantize_value(), each over all the values.
    const auto apply = [&](Op op, float alpha, float beta) {
      elementwise_.apply[static_cast<std::size_t>(op)](values.data(), nullptr, nullptr, std::ssize(values), alpha,
                                                       beta);
    };
    for (float& value : values) value = in_f32::scaled_down(type, value, scale);
    if (is_integer(job_.to.type)) {
      apply(Op::round, 0, 0);
      apply(Op::linear, 1, zero_point);
    } else {
      apply(Op::clip, -largest_float_of(type), largest_float_of(type));
    }
  }

  Conversion job_;
  const ElementwiseKernels& elementwise_;
};

}  // namespace

std::unique_ptr<Kernel> make_converter(const Conversion& conversion, const ElementwiseKernels& elementwise) {
  return std::make_unique<Converter>(conversion, elementwise);
}

void quantize_output(Conversion conversion, const ElementwiseKernels& elementwise) {
  if (conversion.grouping != Grouping::none) {
    std::int64_t& extent = conversion.grouping == Grouping::m ? conversion.rows : conversion.columns;
    std::int64_t end = 0;
    for (std::int64_t group = 0; group < conversion.groups; ++group)
      end = std::max(end, index_at(address(conversion.group_ends), group));
    extent = std::min(extent, end);
    if (extent == 0) return;
  }
  Converter(conversion, elementwise).run({}, {});
}

}  // namespace gemmsmith::detail::cpu
