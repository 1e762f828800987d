#include "cuda/convert/converter.hpp"

#include <algorithm>

#include "cuda/common/strided_operands.hpp"
#include "cuda/convert/device/convert_matrix.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr int convert_threads = 256;
constexpr int run_length = 4;

ConversionParameters parameters_of(const Conversion& conversion) {
  return {.pass = ConversionPass::write,
          .along_rows = conversion.runs_along_rows(),
          .rows = conversion.rows,
          .columns = conversion.columns,
          .stored_rows = conversion.stored_rows(),
          .stored_columns = conversion.stored_columns(),
          .matrices = conversion.batch.count(),
          .batch = extents_of(conversion.batch),
          .from = strided(conversion.source, conversion.from),
          .to = strided(conversion.destination, conversion.to),
          .from_packing = conversion.from.packing,
          .to_packing = conversion.to.packing,
          .group_rows = conversion.group_rows(),
          .group_columns = conversion.group_columns(),
          .scales = strided(conversion.scales, conversion.scale.value_or(Auxiliary{}).layout),
          .zero_points = strided(conversion.zero_points, conversion.zero_point.value_or(Auxiliary{}).layout),
          .ranges = strided(conversion.ranges, conversion.range_layout),
          .range_count = conversion.range_count};
}

class Converter final : public Kernel {
 public:
  Converter(Gpu& gpu, const Conversion& conversion)
      : function_(gpu.load(converter_source(conversion))),
        parameters_(parameters_of(conversion)),
        max_blocks_(16 * gpu.hardware().multiprocessors) {}

  void run(const Geometry& /*geometry*/, const Arguments& arguments) const override {
    ConversionParameters parameters = parameters_;
    const auto launch = [&](ConversionPass pass, std::int64_t elements) {
      parameters.pass = pass;
      const auto blocks =
          std::min<std::int64_t>(divide_up(elements, std::int64_t{convert_threads} * run_length), max_blocks_);
      function_.launch({static_cast<int>(blocks), convert_threads}, &parameters, arguments.stream);
    };
    const std::int64_t elements = parameters.matrices * parameters.stored_rows * parameters.stored_columns;
    if (parameters.range_count != 0) {
      launch(ConversionPass::clear_ranges, parameters.range_count);
      launch(ConversionPass::find_ranges, elements);
    }
    launch(ConversionPass::write, elements);
  }

 private:
  Function function_;
  ConversionParameters parameters_;
  int max_blocks_;
};

}  // namespace

KernelSource converter_source(const Conversion& conversion) {
  const auto type_of = [](const std::optional<Auxiliary>& auxiliary) {
    return auxiliary ? static_cast<int>(auxiliary->layout.type) : -1;
  };
  return {"convert_matrix",
          {{"from_type", conversion.from.type},
           {"to_type", conversion.to.type},
           {"from_is_packed", conversion.from.packing != 0},
           {"to_is_packed", conversion.to.packing != 0},
           {"scale_type", type_of(conversion.scale)},
           {"zero_point_type", type_of(conversion.zero_point)},
           {"threads", convert_threads},
           {"run", run_length}}};
}

std::unique_ptr<Kernel> make_converter(Gpu& gpu, const Conversion& conversion) {
  return std::make_unique<Converter>(gpu, conversion);
}

}  // namespace gemmsmith::detail::cuda
