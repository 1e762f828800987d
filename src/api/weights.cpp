#include "gemmsmith/weights.hpp"

#include <algorithm>
#include <memory>
#include <vector>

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

/// An operand of a conversion, at its address.
struct Area {
  const char* name;
  ConstMemory memory;
  Footprint footprint;
  Place place{};
};

/// All but the first are written.
void check_areas(const char* operation, const Backend& backend, std::vector<Area> areas) {
  for (std::size_t index = 0; index < areas.size(); ++index) {
    Area& area = areas[index];
    const auto [layout, rows, columns, batch] = area.footprint;
    if (layout.pointer_array) refuse(operation, ": ", area.name, " is an array of pointers; convert each matrix");
    area.footprint = footprint_at_address(layout, rows, columns, batch);
    area.place = backend.place_of(area.name, area.memory, bounds_of(area.footprint));
    if (area.memory.base == nullptr ||
        area.place.address % static_cast<unsigned>(natural_alignment(layout.type)) != 0) {
      refuse(operation, ": ", area.name, " is null, or not aligned to its ", name_of(layout.type), " elements");
    }
    if (index != 0) check_writable({area.name, operation}, layout, rows, columns, batch);
    for (const Area& other : std::span(areas).first(index)) {
      const auto distance = static_cast<std::int64_t>(other.place.address - area.place.address);
      if (other.place.buffer == area.place.buffer &&
          bounds_meet(bounds_of(area.footprint), bounds_of(other.footprint), distance) &&
          overlap(area.footprint, other.footprint, distance)) {
        refuse(operation, ": ", area.name, " overlaps ", other.name, " in memory; give it its own");
      }
    }
  }
}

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

/// A table with the dimensions that it broadcasts left out.
Footprint entries_of(const Auxiliary& auxiliary, const Conversion& conversion) {
  Batch batch = conversion.batch;
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (auxiliary.layout.batch_strides[index] == 0) batch.extents[index] = 1;
  }
  return {auxiliary.layout, auxiliary.varies_by_row() ? divide_up(conversion.rows, auxiliary.group_rows) : 1,
          auxiliary.varies_by_column() ? divide_up(conversion.columns, auxiliary.group_columns) : 1, batch};
}

void run(const char* operation, const Device& device, Conversion conversion, const Stream& stream) {
  const Backend& backend = Access::backend(device);
  const Arguments arguments{.a{}, .b{}, .c{}, .d{}, .alpha{}, .beta{}, .workspace{}, .stream = stream.handle};
  if (conversion.rows == 0 || conversion.columns == 0 || conversion.batch.count() == 0) {
    backend.launch(nullptr, {}, arguments, stream);
    return;
  }
  std::vector<Area> areas{
      {"the source", conversion.source, {conversion.from, conversion.rows, conversion.columns, conversion.batch}},
      {"the destination",
       conversion.destination,
       {conversion.to, conversion.rows, conversion.columns, conversion.batch}}};
  if (conversion.scale) areas.push_back({"the scale", conversion.scales, entries_of(*conversion.scale, conversion)});
  if (conversion.zero_point) {
    areas.push_back({"the zero point", conversion.zero_points, entries_of(*conversion.zero_point, conversion)});
  }
  check_areas(operation, backend, areas);

  const auto release = [&](void* memory) { backend.release_on(stream.handle, memory); };
  std::unique_ptr<void, decltype(release)> ranges(nullptr, release);
  // CUDA's kernel needs no scratch, which would come from outside the caller's allocator.
  if (conversion.scale && device.kind() != Device::Kind::cuda) {
    const auto [layout, rows, columns, batch] = areas[2].footprint;
    const Layout tight{.row_stride = rows > 1 ? columns : 0, .column_stride = columns > 1 ? 1 : 0};
    conversion.range_layout = batched_like(layout, tight, rows * columns, batch);
    conversion.range_count = rows * columns * batch.count();
    ranges.reset(backend.allocate_on(stream.handle, static_cast<std::size_t>(conversion.range_count) * sizeof(Range)));
    conversion.ranges = ranges.get();
  }
  backend.launch(backend.converter(conversion).get(), {}, arguments, stream);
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
  run("repack", device, conversion_of("repack", from, to), stream);
}

void quantize(const Device& device, const ConstView& from, const View& to, const QuantizationOutputs& outputs,
              const Stream& stream) {
  Conversion conversion = conversion_of("quantize", from, to);
  const DType type = to.layout.type;
  if (!is_wide_float(from.layout.type) || facts(from.layout.type).is_complex || facts(type).bits > 8 ||
      type == DType::e8m0 || type == DType::boolean) {
    refuse("quantize: it turns f64, f32, f16 or bf16 into FP8, FP4 or integers of 4 or 8 bits, not ",
           name_of(from.layout.type), " into ", name_of(type));
  }
  const auto& [scale, zero_point] = outputs.tables;
  if (!scale || scale->on_host || (zero_point && zero_point->on_host)) {
    refuse("quantize: it needs a scale, and writes its tables to the device's memory, not as host scalars");
  }
  const Auxiliary scales =
      normal_auxiliary({"the scale", "quantize"}, Role::b_scale, *scale, to.rows, to.columns, to.batch);
  if (is_integer(scales.layout.type) || is_four_bits(scales.layout.type)) {
    refuse("quantize: the scale is ", name_of(scales.layout.type), "; it must be a float of 8 bits or more");
  }
  if (zero_point) {
    const Auxiliary zeros = normal_auxiliary({"the zero point", "quantize"}, Role::b_zero_point, *zero_point, to.rows,
                                             to.columns, to.batch);
    check_zero_point(zeros, type);
    const Footprint own = entries_of(zeros, conversion);
    const Footprint theirs = entries_of(scales, conversion);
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
  run("quantize", device, conversion, stream);
}

}  // namespace gemmsmith
