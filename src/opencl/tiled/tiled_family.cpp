// The shapes of the tiled kernel. The general family is one of them that fits any device.
#include <algorithm>
#include <array>
#include <span>

#include "backend/long_sums.hpp"
#include "opencl/catalog.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::opencl {
namespace {

struct Choice {
  Shape shape;
  bool tuning_only = false;
};

constexpr std::array gpu_choices{
    Choice{{128, 128, 8, 16, 16}},      Choice{{128, 64, 8, 16, 8}},          Choice{{64, 64, 16, 16, 16}},
    Choice{{32, 32, 16, 8, 8}},         Choice{{128, 128, 16, 16, 16}, true}, Choice{{128, 64, 16, 16, 16}, true},
    Choice{{128, 64, 16, 16, 8}, true}, Choice{{64, 128, 8, 8, 16}, true},    Choice{{64, 128, 16, 8, 16}, true},
    Choice{{64, 64, 8, 8, 8}, true},    Choice{{64, 64, 16, 8, 16}, true},    Choice{{32, 64, 16, 8, 16}, true},
    Choice{{16, 64, 16, 4, 16}, true},  Choice{{16, 16, 8, 4, 4}, true}};

/// Each work-item has two vectors of a few rows, which is what 16 registers hold. The tile's columns follow from that.
constexpr std::array cpu_choices{Choice{{192, 0, 128, 32, 16}},     Choice{{16, 0, 128, 4, 8}},
                                 Choice{{96, 0, 128, 16, 8}, true}, Choice{{192, 0, 64, 32, 16}, true},
                                 Choice{{96, 0, 256, 16, 8}, true}, Choice{{24, 0, 32, 4, 2}, true}};

class TiledFamily : public OpenclFamily {
 public:
  using OpenclFamily::OpenclFamily;

  [[nodiscard]] std::string_view name() const override { return "tiled"; }
  [[nodiscard]] Features features() const override {
    return OpenclFamily::features().with({Feature::groups, Feature::gather});
  }

  void list(const Request& request, Candidates& candidates) const override {
    for (const Choice& choice : choices()) {
      if (const auto offer = offer_for(request.task, choice)) list_offer(request, *offer, candidates);
    }
  }

  [[nodiscard]] KernelSource source(const Task& task, const Shape& shape) const override {
    return product_source("tiled", shape.items_down * shape.items_across, task, hardware())
        .define("TILE_M", shape.tile_m)
        .define("TILE_N", shape.tile_n)
        .define("DEPTH", shape.depth)
        .define("ITEMS_M", shape.items_down)
        .define("ITEMS_N", shape.items_across)
        .define("WIDTH", width(task))
        .define("IS_PIPELINED", !hardware().is_cpu)
        .define("HAS_LONG_SUMS", fixed_part_length(task) != 0)
        .define("RUN", hardware().is_cpu ? 8 : 4)
        .define("A_ALONG_K", runs_along_k(task.a))
        .define("B_ALONG_K", runs_along_k(transposed(task.b)));
  }

 protected:
  [[nodiscard]] std::span<const Choice> choices() const {
    return hardware().is_cpu ? std::span<const Choice>(cpu_choices) : gpu_choices;
  }

  /// Nothing if the device has no room for it.
  [[nodiscard]] std::optional<Offer> offer_for(const Task& task, const Choice& choice) const {
    const bool is_cpu = hardware().is_cpu;
    const int lanes = width(task);
    Shape shape = choice.shape;
    if (is_cpu) shape.tile_n = std::max(2 * lanes * shape.items_across, 8);
    const int items = shape.items_down * shape.items_across;
    const int rows = shape.tile_m / shape.items_down;
    const int columns = shape.tile_n / shape.items_across;
    const int sum_bytes = bytes_of(compute_type(task));
    const int panels = is_cpu ? shape.tile_m + shape.tile_n + 32 : 2 * (shape.tile_m + shape.tile_n + 8);
    // The registers of an integrated GPU hold half as many sums.
    const int max_sum_bytes = hardware().is_integrated && !is_cpu ? 128 : 256;
    if (items > hardware().max_items || panels * shape.depth * sum_bytes > hardware().local_bytes ||
        (!is_cpu && rows * columns * sum_bytes > max_sum_bytes)) {
      return std::nullopt;
    }
    // The share of instructions that multiply, beside those that read a panel and those that fill it.
    const double reads = is_cpu ? 0.3 * lanes * (rows + 2) : 5.0 * (rows + columns) / lanes;
    const double fills = (is_cpu ? 16.0 : 4.0) * (shape.tile_m + shape.tile_n) / items;
    const double speed = 0.9 * rows * columns / (rows * columns + reads + fills) * arithmetic_speed(task);
    return Offer{shape, items, speed, hash_bytes("one fused multiply-add for each step of k"), choice.tuning_only,
                 true};
  }

 private:
  [[nodiscard]] int width(const Task& task) const {
    const DType sum = compute_type(task);
    return facts(sum).is_complex ? 1 : hardware().vector_bytes / bytes_of(sum);
  }
};

class GeneralFamily final : public TiledFamily {
 public:
  using TiledFamily::TiledFamily;

  [[nodiscard]] std::string_view name() const override { return "general"; }
  [[nodiscard]] bool is_general() const override { return true; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (const std::string_view reason = TiledFamily::rejects(task); !reason.empty()) return reason;
    return modest_offer(task) ? "" : "the device has too little local memory, or too small work-groups";
  }

  void list(const Request& request, Candidates& candidates) const override {
    if (const auto offer = modest_offer(request.task)) {
      candidates.push_back(candidate_for(request, *offer, 1, 0));
      candidates.back().seconds *= 1.001;  // The tiled family has the same kernel.
    }
  }

 private:
  /// The first that fits, of those that are too small to run out of registers.
  [[nodiscard]] std::optional<Offer> modest_offer(const Task& task) const {
    for (const Choice& choice : choices().subspan(hardware().is_cpu ? 1 : 2)) {
      if (const auto offer = offer_for(task, {choice.shape})) return offer;
    }
    return std::nullopt;
  }
};

}  // namespace

std::unique_ptr<Family> make_tiled_family(Context& context) { return std::make_unique<TiledFamily>(context); }
std::unique_ptr<Family> make_general_family(Context& context) { return std::make_unique<GeneralFamily>(context); }

}  // namespace gemmsmith::detail::opencl
