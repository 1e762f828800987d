// The shapes of the kernel for Intel's matrix instructions.
#include <atomic>

#include "opencl/catalog.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::opencl {
namespace {

constexpr int panel_bytes = 64;
constexpr int pitch_bytes = panel_bytes + 16;

class XeFamily final : public OpenclFamily {
 public:
  using OpenclFamily::OpenclFamily;

  [[nodiscard]] std::string_view name() const override { return "xe"; }
  [[nodiscard]] bool needs_proof() const override { return true; }
  void withdraw() const override { is_withdrawn_ = true; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (hardware().matrix_lanes == 0) return "the device has no Intel sub-group matrix instructions";
    if (is_withdrawn_) return "its results differed from those of the tiled kernel on this device";
    const Formula& formula = task.formula;
    if (is_int8(task.a.type) && is_int8(task.b.type)) {
      if (formula.reaches_inside_sum()) return "integers have a zero point or scale that belongs inside the sum";
      return compute_type(task) == DType::s32 ? OpenclFamily::rejects(task) : "the sums might overflow 32 bits";
    }
    if (task.a.type != DType::f16 && task.a.type != DType::bf16) return "A is neither f16, bf16 nor an 8-bit integer";
    if (task.b.type != task.a.type && facts(task.b.type).bits > 8)
      return "B is neither of A's type nor of 8 bits or fewer";
    if (formula.is_inside_sum(Role::a_scale)) return "A's scale varies along k";
    return compute_type(task) == DType::f32 ? OpenclFamily::rejects(task) : "it has no f64 arithmetic";
  }

  void list(const Request& request, Candidates& candidates) const override {
    const int lanes = hardware().matrix_lanes;
    const int depth = panel_bytes / bytes_of(request.task.a.type);
    // Each sub-group has two instructions across, and up to four down.
    const auto add = [&](int tile_m, int down, int across, bool tuning_only) {
      const Shape shape{tile_m, across * 2 * lanes, depth, down, across};
      const int items = down * across * lanes;
      if (items > hardware().max_items || (shape.tile_m + shape.tile_n) * pitch_bytes > hardware().local_bytes) return;
      // A guess: filling the panels keeps the instructions from all but a part of their eightfold speed.
      const double speed = depth / 8.0 * tile_m / (tile_m + 64);
      list_offer(request, {shape, items, speed, hash_bytes("Xe matrix instructions over the whole of k"), tuning_only},
                 candidates);
    };
    add(128, 4, 4, false);
    add(16, 2, 4, false);
    add(64, 2, 4, true);
    add(128, 4, 8, true);
    add(32, 2, 8, true);
  }

  [[nodiscard]] KernelSource source(const Task& task, const Shape& shape) const override {
    const int lanes = hardware().matrix_lanes;
    const bool takes_bytes = is_int8(task.a.type);
    const auto word_for = [&](DType type) {
      return !takes_bytes ? name_of(task.a.type) : type == DType::u8 ? "u8" : "i8";
    };
    const auto sign_of = [&](DType type) { return takes_bytes && type == DType::u8 ? "u" : ""; };
    return product_source("xe", shape.items_down * shape.items_across * lanes, task, hardware())
        .define("TILE_M", shape.tile_m)
        .define("TILE_N", shape.tile_n)
        .define("TEAMS_M", shape.items_down)
        .define("TEAMS_N", shape.items_across)
        .define("LANES", lanes)
        .define("OPERAND_BITS", takes_bytes ? 8 : 16)
        .define("INSTRUCTION", concat("intel_sub_group_", word_for(task.a.type), "_", word_for(task.b.type),
                                      "_matrix_mad_k", takes_bytes ? 32 : 16))
        .define("A_PIECE", concat(sign_of(task.a.type), lanes == 8 ? "int" : "short"))
        .define("B_WORD", concat(sign_of(task.b.type), "int"))
        .define("B_IS_DECOMPRESSED", !takes_bytes && (task.b.type != task.a.type || task.formula.reaches_inside_sum()))
        .define("RUN", 8)
        .define("A_ALONG_K", runs_along_k(task.a))
        .define("B_ALONG_K", runs_along_k(transposed(task.b)));
  }

 private:
  mutable std::atomic<bool> is_withdrawn_{false};
};

}  // namespace

std::unique_ptr<Family> make_xe_family(Context& context) { return std::make_unique<XeFamily>(context); }

}  // namespace gemmsmith::detail::opencl
