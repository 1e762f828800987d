// The OpenCL kernel families, and what they share: splitting k, the order of tiles, and the cost model.
#pragma once

#include <memory>
#include <vector>

#include "backend/family.hpp"
#include "opencl/common/product_kernel.hpp"

namespace gemmsmith::detail::opencl {

class OpenclFamily : public Family {
 public:
  explicit OpenclFamily(Context& context) : context_(context) {}

  [[nodiscard]] Features features() const override {
    return dense_features.with(elementwise_features).with({Feature::triangle, Feature::mirror});
  }
  /// What no kernel can do on the device.
  [[nodiscard]] std::string_view rejects(const Task& task) const override;
  [[nodiscard]] std::string describe(const Configuration& configuration) const override;
  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const final;

  /// The main program of a shape. It lets tests compile without a device.
  [[nodiscard]] virtual KernelSource source(const Task& task, const Shape& shape) const = 0;

 protected:
  /// A shape that fits the device, and how well it uses a core.
  struct Offer {
    Shape shape;
    int items = 0;
    double speed = 1;  ///< Its multiply-adds in a cycle, over those of the core's f32 units.
    SummationOrder order = varying_order;
    bool tuning_only = false;
    bool cuts_long_sums = false;  ///< The kernel adds up a long k in the parts of fixed_part_length().
  };

  [[nodiscard]] const Hardware& hardware() const { return context_.hardware(); }
  [[nodiscard]] Candidate candidate_for(const Request& request, const Offer& offer, int parts, int band) const;
  /// The shape whole, and split along k where that would fill the device.
  void list_offer(const Request& request, const Offer& offer, Candidates& candidates) const;
  /// What the task's sums cost beside f32 ones, on ordinary arithmetic units.
  [[nodiscard]] double arithmetic_speed(const Task& task) const;

 private:
  Context& context_;
};

/// Whether neighbours in memory are neighbours in k. `lines` has A's rows, or B's columns, as its rows.
bool runs_along_k(const Layout& lines);

std::unique_ptr<Family> make_xe_family(Context& context);
std::unique_ptr<Family> make_skinny_family(Context& context);
std::unique_ptr<Family> make_tiled_family(Context& context);
std::unique_ptr<Family> make_general_family(Context& context);

/// In the order that Backend::families() asks for.
std::vector<std::unique_ptr<Family>> make_catalog(Context& context);

}  // namespace gemmsmith::detail::opencl
