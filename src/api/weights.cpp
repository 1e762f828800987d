#include "gemmsmith/weights.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "api/areas.hpp"
#include "api/device_state.hpp"
#include "problem/conversion.hpp"
#include "problem/layouts.hpp"
#include "problem/normal_formula.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith {
namespace {

using namespace detail;

Conversion conversion_of(const char* operation, const ConstView& from, const View& to) {
  if (from.rows != to.rows || from.columns != to.columns || from.batch != to.batch) {
    refuse(operation, ": the source is ", from.rows, "x", from.columns, " in a batch of ", from.batch.count(),
           " but the destination is ", to.rows, "x", to.columns, " in a batch of ", to.batch.count());
  }
  if (from.layout.conjugate != to.layout.conjugate) refuse(operation, ": only one of the views is conjugated");
  for (const std::int64_t extent : {to.rows, to.columns, to.batch[0], to.batch[1], to.batch[2], to.batch[3]}) {
    check_extent({"an extent", operation}, extent);
  }
  const auto normal = [&](const char* name, const Layout& given) {
    const Layout layout = normal_layout({name, operation}, given, to.rows, to.columns, to.batch, 1);
    check_span({name, operation}, layout, to.rows, to.columns, to.batch);
    return layout;
  };
  return {.rows = to.rows,
          .columns = to.columns,
          .batch = to.batch,
          .from = normal("the source", from.layout),
          .to = normal("the destination", to.layout),
          .source = from.data,
          .destination = to.data};
}

/// Returns false if there is nothing to convert. All have one source.
bool check_conversions(const char* operation, const Backend& backend, std::initializer_list<const Conversion*> all) {
  const Conversion& first = **all.begin();
  if (first.rows == 0 || first.columns == 0 || first.batch.count() == 0) return false;
  std::vector<Area> areas{{"the source", first.source, {first.from, first.rows, first.columns, first.batch}, false}};
  for (const Conversion* const one : all) {
    areas.push_back({"the destination", one->destination, {one->to, one->rows, one->columns, one->batch}, true});
    if (one->scale) areas.push_back({"the scale", one->scales, one->entries_of(*one->scale), true});
    if (one->zero_point) areas.push_back({"the zero point", one->zero_points, one->entries_of(*one->zero_point), true});
  }
  check_areas(operation, backend, areas);
  return true;
}

void convert(const Backend& backend, Conversion conversion, const Stream& stream) {
  const auto release = [&](void* memory) { backend.release_on(stream.handle, memory); };
  std::unique_ptr<void, decltype(release)> ranges(nullptr, release);
  // CUDA's kernel needs no scratch, which would come from outside the caller's allocator.
  if (conversion.scale && backend.kind() != Device::Kind::cuda) {
    conversion.lay_out_ranges(*conversion.scale);
    ranges.reset(backend.allocate_on(stream.handle, static_cast<std::size_t>(conversion.range_count) * sizeof(Range)));
    conversion.ranges = ranges.get();
  }
  launch_pass(backend, backend.converter(conversion).get(), stream);
}

void check_and_convert(const char* operation, const Device& device, const Conversion& conversion,
                       const Stream& stream) {
  const Backend& backend = Access::backend(device);
  if (check_conversions(operation, backend, {&conversion})) {
    convert(backend, conversion, stream);
  } else {
    launch_pass(backend, nullptr, stream);
  }
}

Conversion quantization_of(const ConstView& from, const View& to, const QuantizationOutputs& outputs) {
  Conversion conversion = conversion_of("quantize", from, to);
  const DType type = to.layout.type;
  if (!is_wide_float(from.layout.type) || facts(from.layout.type).is_complex || facts(type).bits > 8 ||
      type == DType::e8m0 || type == DType::boolean) {
    refuse("quantize: it turns f64, f32, f16 or bf16 into FP8, FP4 or integers of 4 or 8 bits, not ",
           name_of(from.layout.type), " into ", name_of(type));
  }
  const auto& [scale, zero_point, tensor_scale] = outputs.tables;
  if (tensor_scale) refuse("quantize: it chooses no tensor scale; divide the matrix by one first");
  if (!scale || scale->on_host || (zero_point && zero_point->on_host)) {
    refuse("quantize: it needs a scale, and writes its tables to the device's memory, not as host scalars");
  }
  const Auxiliary scales =
      normal_auxiliary({"the scale", "quantize"}, Role::b_scale, *scale, to.rows, to.columns, to.batch);
  check_chosen_scale("quantize", scales.layout.type, outputs.scale_is_power_of_two);
  if (zero_point) {
    const Auxiliary zeros = normal_auxiliary({"the zero point", "quantize"}, Role::b_zero_point, *zero_point, to.rows,
                                             to.columns, to.batch);
    check_zero_point(zeros, type);
    const Footprint own = conversion.entries_of(zeros);
    const Footprint theirs = conversion.entries_of(scales);
    if (own.rows != theirs.rows || own.columns != theirs.columns || own.batch != theirs.batch ||
        zeros.group_rows != scales.group_rows || zeros.group_columns != scales.group_columns) {
      refuse("quantize: the zero point must have the scale's extents and groups");
    }
    if (zeros.layout.type != type &&
        (facts(zeros.layout.type).bits <= facts(type).bits || zeros.layout.type == DType::boolean ||
         (zeros.layout.type == DType::u8 && type == DType::s4))) {
      refuse("quantize: a zero point of ", name_of(zeros.layout.type), " cannot hold every ", name_of(type));
    }
    conversion.zero_point = zeros;
  } else if (type == DType::u4 || type == DType::u8) {
    refuse("quantize: ", name_of(type), " has no negative values, so it needs a zero point");
  }
  conversion.scale = scales;
  conversion.scales = outputs.scale;
  conversion.zero_points = outputs.zero_point;
  conversion.scale_is_power_of_two = outputs.scale_is_power_of_two;
  return conversion;
}

}  // namespace

std::size_t storage_bytes(const Layout& layout, std::int64_t rows, std::int64_t columns, const Batch& batch) {
  const View view{{}, rows, columns, layout, batch};
  const Layout normal = conversion_of("storage_bytes", view, view).to;
  if (rows == 0 || columns == 0 || batch.count() == 0) return 0;
  const Bounds bounds = bounds_of(footprint_at_address(normal, rows, columns, batch));
  if (bounds.begin != 0) refuse("storage_bytes: a stride is negative, so elements lie before the first one");
  return static_cast<std::size_t>(bounds.end);
}

void repack(const Device& device, const ConstView& from, const View& to, const Stream& stream) {
  if (from.layout.type != to.layout.type) {
    refuse("repack: the source is ", name_of(from.layout.type), " but the destination is ", name_of(to.layout.type),
           "; they must have one type");
  }
  check_and_convert("repack", device, conversion_of("repack", from, to), stream);
}

void quantize(const Device& device, const ConstView& from, const View& to, const QuantizationOutputs& outputs,
              const Stream& stream) {
  check_and_convert("quantize", device, quantization_of(from, to, outputs), stream);
}

void quantize(const Device& device, const ConstView& from, const View& to, const QuantizationOutputs& outputs,
              const View& second_to, const QuantizationOutputs& second_outputs, const Stream& stream) {
  const Backend& backend = Access::backend(device);
  const Conversion first = quantization_of(from, to, outputs);
  const Conversion second = quantization_of(from, second_to, second_outputs);
  if (!check_conversions("quantize", backend, {&first, &second})) {
    launch_pass(backend, nullptr, stream);
  } else if (const auto together = backend.double_converter(first, second)) {
    launch_pass(backend, together.get(), stream);
  } else {
    Stream before = stream;
    Stream after = stream;
    before.completion = nullptr;
    after.wait_for = {};
    convert(backend, first, before);
    convert(backend, second, after);
  }
}

}  // namespace gemmsmith
