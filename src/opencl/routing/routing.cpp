#include "opencl/routing/routing.hpp"

#include <algorithm>
#include <array>

#include "opencl/common/operands.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::opencl {
namespace {

/// One launch, whose arguments are a struct and some buffers.
template <class Parameters, std::size_t Buffers>
class SingleLaunch final : public Kernel {
 public:
  SingleLaunch(const Function& function, std::int64_t items, const Parameters& parameters,
               const std::array<const void*, Buffers>& buffers)
      : function_(function), items_(items), parameters_(parameters), buffers_(buffers) {}

  void run(const Geometry& /*geometry*/, const Arguments& arguments) const override {
    std::array<Argument, 1 + Buffers> list{Argument::of(parameters_)};
    std::ranges::transform(buffers_, list.begin() + 1, Argument::of<const void*>);
    function_.launch(arguments.stream, divide_up(items_, function_.items()), list);
  }

 private:
  const Function& function_;
  std::int64_t items_;
  Parameters parameters_;
  std::array<const void*, Buffers> buffers_;
};

Strided strided_view(const ConstView& view) { return strided(view.layout, view.data.offset); }

/// The buffer of an empty view may be anything, and the driver would still look at it.
const void* buffer_unless_empty(const ConstView& extents, ConstMemory memory) {
  return extents.rows == 0 || extents.columns == 0 ? nullptr : memory.base;
}

}  // namespace

std::unique_ptr<Kernel> make_router(Context& context, const Routing& routing) {
  const auto& [choices, experts, routes] = routing;
  const Hardware& hardware = context.hardware();
  const Function& function = context.load(
      KernelSource("route_tokens", std::min(hardware.max_items, 32), sizeof(RoutingParameters), hardware, false)
          .define("CHOICE_TYPE", choices.layout.type)
          .define("HAS_ROW_CHOICES", routes.row_choices.base != nullptr));
  const auto offset = [](Memory memory) { return static_cast<long>(memory.offset); };
  const RoutingParameters parameters{choices.rows,
                                     choices.columns,
                                     experts,
                                     strided_view(choices),
                                     offset(routes.group_ends),
                                     offset(routes.row_tokens),
                                     offset(routes.choice_rows),
                                     offset(routes.row_choices)};
  const std::array<const void*, 5> buffers{buffer_unless_empty(choices, choices.data), routes.group_ends.base,
                                           buffer_unless_empty(choices, routes.row_tokens),
                                           buffer_unless_empty(choices, routes.choice_rows),
                                           buffer_unless_empty(choices, routes.row_choices)};
  return std::make_unique<SingleLaunch<RoutingParameters, 5>>(function, experts + 1, parameters, buffers);
}

std::unique_ptr<Kernel> make_combiner(Context& context, const Combination& combination) {
  constexpr std::int64_t max_items = 1 << 20;
  const auto& [from, indices, given_weights, to] = combination;
  const ConstView weights = given_weights.value_or(ConstView{});
  const Hardware& hardware = context.hardware();
  if (combination.needs_f64() && !hardware.has_f64)
    fail(Status::unsupported, "combine: the device has no f64; use f32, or another device");
  const Function& function =
      context.load(KernelSource("combine_rows", std::min(hardware.max_items, 128), sizeof(CombiningParameters),
                                hardware, combination.needs_f64())
                       .define("FROM_TYPE", from.layout.type)
                       .define("TO_TYPE", to.layout.type)
                       .define("WEIGHT_TYPE", given_weights ? static_cast<int>(weights.layout.type) : -1));
  const CombiningParameters parameters{to.rows,
                                       to.columns,
                                       indices.columns,
                                       from.rows,
                                       strided_view(from),
                                       strided_view(indices),
                                       strided_view(weights),
                                       strided_view(to)};
  const std::array<const void*, 4> buffers{buffer_unless_empty(from, from.data),
                                           buffer_unless_empty(indices, indices.data),
                                           buffer_unless_empty(weights, weights.data), to.data.base};
  return std::make_unique<SingleLaunch<CombiningParameters, 4>>(function, std::min(to.rows * to.columns, max_items),
                                                                parameters, buffers);
}

}  // namespace gemmsmith::detail::opencl
