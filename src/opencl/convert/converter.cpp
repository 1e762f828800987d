#include "opencl/convert/converter.hpp"

#include <array>

#include "opencl/common/operands.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::opencl {
namespace {

ConversionParameters parameters_of(const Conversion& conversion) {
  return {.pass = pass_write,
          .rows = conversion.rows,
          .columns = conversion.columns,
          .stored_rows = conversion.stored_rows(),
          .stored_columns = conversion.stored_columns(),
          .extents = extents_of(conversion.batch),
          .from = strided(conversion.from, conversion.source.offset),
          .to = strided(conversion.to, conversion.destination.offset),
          .from_packing = conversion.from.packing,
          .to_packing = conversion.to.packing,
          .group_rows = conversion.group_rows(),
          .group_columns = conversion.group_columns(),
          .scales = strided(conversion.scale.value_or(Auxiliary{}).layout, conversion.scales.offset),
          .zero_points = strided(conversion.zero_point.value_or(Auxiliary{}).layout, conversion.zero_points.offset),
          .ranges = strided(conversion.range_layout, conversion.ranges.offset),
          .range_count = conversion.range_count,
          .ends_offset = static_cast<long>(conversion.group_ends.offset),
          .grouping = static_cast<long>(conversion.grouping),
          .groups = conversion.groups};
}

void launch_conversion(const Function& function, const Conversion& conversion, void* queue) {
  ConversionParameters parameters = parameters_of(conversion);
  const void* const zero_points = conversion.zero_point ? conversion.zero_points.base : nullptr;
  const std::array list{Argument::of(parameters),
                        Argument::of(conversion.source.base),
                        Argument::of(conversion.destination.base),
                        Argument::of(conversion.scales.base),
                        Argument::of(zero_points),
                        Argument::of(conversion.ranges.base),
                        Argument::of(conversion.group_ends.base)};
  const std::int64_t elements = parameters.extents.matrices * parameters.stored_rows * parameters.stored_columns;
  for (parameters.pass = conversion.scale ? pass_clear_ranges : pass_write; parameters.pass <= pass_write;
       ++parameters.pass) {
    function.launch(queue, std::min<std::int64_t>(divide_up(elements, function.items()), 4096), list);
  }
}

const Function& load_conversion(Context& context, const Conversion& conversion) {
  if (const auto& scale = conversion.scale; scale && !context.hardware().has_f64 &&
                                            (conversion.from.type == DType::f64 || scale->layout.type == DType::f64)) {
    fail(Status::unsupported, "quantize: the device has no f64; use f32, or another device");
  }
  return context.load(converter_source(conversion, context.hardware()));
}

class Converter final : public Kernel {
 public:
  Converter(Context& context, const Conversion& conversion)
      : function_(load_conversion(context, conversion)), conversion_(conversion) {}

  void run(const Geometry& /*geometry*/, const Arguments& arguments) const override {
    launch_conversion(function_, conversion_, arguments.stream);
  }

 private:
  const Function& function_;
  Conversion conversion_;
};

}  // namespace

KernelSource converter_source(const Conversion& conversion, const Hardware& hardware) {
  const auto type_of = [](const std::optional<Auxiliary>& auxiliary) {
    return auxiliary ? static_cast<int>(auxiliary->layout.type) : -1;
  };
  return KernelSource("convert_matrix", std::min(hardware.max_items, 128), sizeof(ConversionParameters), hardware,
                      false)
      .define("FROM_TYPE", conversion.from.type)
      .define("TO_TYPE", conversion.to.type)
      .define("SCALE_TYPE", type_of(conversion.scale))
      .define("SCALE_GRID", conversion.scale_grid())
      .define("ZERO_POINT_TYPE", type_of(conversion.zero_point));
}

std::unique_ptr<Kernel> make_converter(Context& context, const Conversion& conversion) {
  return std::make_unique<Converter>(context, conversion);
}

Quantizer load_quantizer(Context& context, const Conversion& planned) {
  return [&function = load_conversion(context, planned)](const Conversion& conversion, void* queue) {
    launch_conversion(function, conversion, queue);
  };
}

}  // namespace gemmsmith::detail::opencl
