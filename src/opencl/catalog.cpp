#include "opencl/catalog.hpp"

#include <algorithm>
#include <cmath>

#include "backend/long_sums.hpp"
#include "backend/staging_adapter.hpp"
#include "backend/swap_adapter.hpp"
#include "opencl/convert/converter.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::opencl {
namespace {

constexpr std::size_t max_workspace_bytes = std::size_t{32} << 20U;
constexpr int usual_band = 8;
constexpr double launch_seconds = 4e-6;

int cores_of(const Request& request, const Hardware& hardware) {
  return std::max(request.limits.processors / hardware.units_per_core, 1);
}

}  // namespace

bool runs_along_k(const Layout& lines) {
  if (lines.column_stride == 1 || lines.row_stride == 1) return lines.column_stride == 1;
  return std::abs(lines.column_stride) <= std::abs(lines.row_stride);
}

std::string_view OpenclFamily::rejects(const Task& task) const {
  const auto any_layout = [&](auto holds) {
    return holds(task.a) || holds(task.b) || holds(task.c) || holds(task.d) ||
           std::ranges::any_of(task.formula.auxiliaries, [&](const Auxiliary& auxiliary) {
             return !auxiliary.on_host && holds(auxiliary.layout);
           });
  };
  if (!hardware().has_f64 && any_layout([](const Layout& layout) { return facts(layout.type).is_double; })) {
    return "the device has no f64; use f32, or another device";
  }
  if (!hardware().has_f64 && needs_f64(task))
    return "an epilogue that writes s32 or s64 needs f64, which the device lacks; write a float";
  if (any_layout([](const Layout& layout) { return layout.pointer_array; })) {
    return "OpenCL buffers have no addresses, so there are no arrays of pointers; use batch strides";
  }
  return {};
}

std::string OpenclFamily::describe(const Configuration& configuration) const {
  const auto [shape, parts, band, max_groups, part_depth] = configuration.as<Settings>();
  std::string text =
      concat(shape.tile_m, "x", shape.tile_n, "x", shape.depth, "-items", shape.items_down, "by", shape.items_across);
  if (parts != 1) text += concat("-split", parts);
  if (band != usual_band) text += concat("-band", band);
  return text;
}

std::unique_ptr<Kernel> OpenclFamily::build(const Task& task, const Candidate& candidate) const {
  const auto settings = candidate.configuration.as<Settings>();
  return make_product_kernel(context_, task, settings, source(task, settings.shape));
}

double OpenclFamily::arithmetic_speed(const Task& task) const {
  const TypeFacts& sum = facts(compute_type(task));
  const double wide = hardware().is_cpu || !hardware().is_integrated ? 2 : 8;
  return 1 / ((sum.is_complex ? 4.0 : 1.0) * (sum.is_double || sum.bits == 64 ? wide : 1) * (sum.is_integer ? 2 : 1));
}

Candidate OpenclFamily::candidate_for(const Request& request, const Offer& offer, int parts, int band) const {
  constexpr double steps_per_tile = 48;  // What starting and storing a tile cost, in steps of k.
  constexpr double items_to_fill_core = 256;
  const Task& task = request.task;
  const Shape& shape = offer.shape;
  const bool is_limited = request.limits.processors < hardware().compute_units;
  const int cores = cores_of(request, hardware());
  const std::int64_t length = fixed_part_length(task);
  const bool has_fixed_parts =
      length != 0 && offer.cuts_long_sums && (parts == 1 || parts == divide_up(task.k, length));
  const Settings settings{shape, parts, band == 0 ? usual_band : band, is_limited ? cores : 1 << 20,
                          has_fixed_parts ? length : 0};
  const std::int64_t cuts_of_k = parts * (task.grouping == Grouping::k ? std::max<std::int64_t>(task.batch[0], 1) : 1);
  const auto rounds = static_cast<double>(divide_up(tile_slots(task, shape) * parts, cores));
  const double filled = hardware().is_cpu ? 1 : std::min(std::sqrt(rounds * offer.items / items_to_fill_core), 1.0);
  const auto steps = static_cast<double>(round_up(divide_up(task.k, cuts_of_k), hardware().is_cpu ? 1 : shape.depth));
  const double arithmetic = rounds * shape.tile_m * shape.tile_n * (steps + steps_per_tile) /
                            (offer.speed * std::max(filled, 0.1) * hardware().core_multiply_adds_per_second);
  const double memory = compulsory_bytes(task) / hardware().bytes_per_second;
  const std::size_t bytes = workspace_bytes(task, settings);
  const double adding = parts == 1 ? 0 : launch_seconds + 2 * static_cast<double>(bytes) / hardware().bytes_per_second;
  // Arithmetic and memory overlap, but not fully.
  const double seconds = launch_seconds + std::hypot(arithmetic, memory) + adding;
  return {.family = this,
          .configuration = Configuration(settings),
          .seconds = seconds,
          .workspace_bytes = bytes,
          .order = has_fixed_parts             ? in_parts_of(length, offer.order)
                   : parts == 1 && length == 0 ? offer.order
                                               : varying_order,
          .tuning_only = offer.tuning_only || band != 0};
}

void OpenclFamily::list_offer(const Request& request, const Offer& offer, Candidates& candidates) const {
  if (offer.tuning_only && !request.is_exhaustive) return;
  const Task& task = request.task;
  candidates.push_back(candidate_for(request, offer, 1, 0));
  const std::int64_t tiles = tile_slots(task, offer.shape);
  const std::int64_t wanted = std::int64_t{cores_of(request, hardware())} * (hardware().is_cpu ? 1 : 8);
  if (request.is_exhaustive && tiles > wanted / 4 && task.m > usual_band * offer.shape.tile_m) {
    for (const int band : {1, 4 * usual_band}) candidates.push_back(candidate_for(request, offer, 1, band));
  }
  if (task.grouping != Grouping::none) return;
  const auto add_split = [&](std::int64_t parts) {
    const Candidate split = candidate_for(request, offer, static_cast<int>(parts), 0);
    if (split.workspace_bytes <= max_workspace_bytes) candidates.push_back(split);
  };
  if (task.numerics.reproducibility == Reproducibility::invariant) {
    if (const std::int64_t length = fixed_part_length(task); length != 0) add_split(divide_up(task.k, length));
    return;
  }
  const std::int64_t least_depth = std::max(2 * offer.shape.depth, 64);
  for (int parts = 2; tiles != 0 && tiles <= wanted / parts && parts * least_depth <= task.k; parts *= 2)
    add_split(parts);
}

std::vector<std::unique_ptr<Family>> make_catalog(Context& context) {
  std::vector<std::unique_ptr<Family>> families;
  const PassCosts costs{launch_seconds, context.hardware().bytes_per_second};
  families.push_back(make_output_scale_adapter(
      costs, [&context](const Conversion& planned) { return load_quantizer(context, planned); }));
  families.push_back(make_gate_adapter(costs));
  families.push_back(make_swap_adapter());
  families.push_back(make_xe_family(context));
  families.push_back(make_skinny_family(context));
  families.push_back(make_tiled_family(context));
  families.push_back(make_general_family(context));
  return families;
}

}  // namespace gemmsmith::detail::opencl
