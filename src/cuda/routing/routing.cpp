#include "cuda/routing/routing.hpp"

#include <algorithm>

#include "cuda/common/pass.hpp"
#include "cuda/common/strided_operands.hpp"
#include "cuda/routing/device/parameters.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// How many neighbours a thread combines at once.
int combined_run(const Combination& combination) {
  const int length =
      max_alignment / std::max(bytes_of(combination.from.layout.type), bytes_of(combination.to.layout.type));
  const auto has_aligned_runs = [&](const ConstView& view) {
    return view.layout.column_stride == 1 && view.layout.row_stride % length == 0 && view.columns % length == 0 &&
           reinterpret_cast<std::uintptr_t>(address(view.data)) %
                   static_cast<unsigned>(length * bytes_of(view.layout.type)) ==
               0;
  };
  return has_aligned_runs(combination.from) && has_aligned_runs(combination.to) ? length : 1;
}

/// The terms that a thread loads at once. With few, it takes several runs, to keep enough loads in flight.
int terms_at_once(const Combination& combination) {
  return combination.indices.columns <= 1 ? 1 : combination.indices.columns <= 4 ? 2 : 8;
}
int runs_at_once(const Combination& combination) { return std::max(4 / terms_at_once(combination), 1); }

}  // namespace

KernelSource router_source(const Routing& routing) {
  const auto& [data, rows, columns, layout, batch] = routing.choices;
  const bool is_tight = (columns <= 1 || layout.column_stride == 1) && (rows <= 1 || layout.row_stride == columns);
  return {"route_tokens", {{"choice_type", layout.type}, {"is_tight", is_tight}}};
}

std::unique_ptr<Kernel> make_router(Gpu& gpu, const Routing& routing) {
  // Every block reads all the choices, so more of them would only wait for L2.
  constexpr std::int64_t max_blocks = 32;
  const std::int64_t count = routing.choices.rows * routing.choices.columns;
  const std::int64_t threads = std::clamp<std::int64_t>(round_up(count, 32), 128, max_routing_threads);
  const std::int64_t blocks = std::clamp<std::int64_t>(divide_up(count, threads), 1, max_blocks);
  const auto integers = [](Memory memory) { return reinterpret_cast<int*>(address(memory)); };
  const RoutingParameters parameters{.choices = strided(routing.choices.data, routing.choices.layout),
                                     .top_k = static_cast<unsigned>(routing.choices.columns),
                                     .count = static_cast<unsigned>(count),
                                     .experts = static_cast<unsigned>(routing.experts),
                                     .share = static_cast<unsigned>(divide_up(count, blocks)),
                                     .group_ends = integers(routing.routes.group_ends),
                                     .row_tokens = integers(routing.routes.row_tokens),
                                     .choice_rows = integers(routing.routes.choice_rows),
                                     .row_choices = integers(routing.routes.row_choices)};
  const LaunchShape shape{static_cast<int>(blocks), static_cast<int>(threads),
                          static_cast<int>(2 * sizeof(unsigned) * parameters.experts)};
  return make_pass(
      [=, function = gpu.load(router_source(routing))](void* stream) { function.launch(shape, &parameters, stream); });
}

KernelSource combiner_source(const Combination& combination) {
  const auto& [from, indices, weights, to] = combination;
  const bool is_double =
      from.layout.type == DType::f64 || to.layout.type == DType::f64 || (weights && weights->layout.type == DType::f64);
  return {"combine_rows",
          {{"from_type", from.layout.type},
           {"to_type", to.layout.type},
           {"weight_type", weights ? static_cast<int>(weights->layout.type) : -1},
           {"sum_type", is_double ? DType::f64 : DType::f32},
           {"run", combined_run(combination)},
           {"runs", runs_at_once(combination)},
           {"terms", terms_at_once(combination)}}};
}

std::unique_ptr<Kernel> make_combiner(Gpu& gpu, const Combination& combination) {
  const auto& [from, indices, weights, to] = combination;
  const std::int64_t threads_in_row = divide_up(to.columns / combined_run(combination), runs_at_once(combination));
  const CombiningParameters parameters{.from = strided(from.data, from.layout),
                                       .indices = strided(indices.data, indices.layout),
                                       .weights = weights ? strided(weights->data, weights->layout) : Strided{},
                                       .to = strided(to.data, to.layout),
                                       .from_rows = from.rows,
                                       .terms = indices.columns,
                                       .columns = to.columns,
                                       .threads_in_row = threads_in_row,
                                       .threads = threads_in_row * to.rows};
  const auto blocks =
      static_cast<int>(std::min<std::int64_t>(divide_up(parameters.threads, combining_threads), 1 << 20));
  return make_pass([=, function = gpu.load(combiner_source(combination))](void* stream) {
    function.launch({blocks, combining_threads}, &parameters, stream);
  });
}

}  // namespace gemmsmith::detail::cuda
