// Problems with groups, gathered rows, gates and output scales, alone and as layers of experts combine them.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "gemmsmith/device.hpp"
#include "tests/harness/forms.hpp"

namespace gemmsmith::test {

/// The packed layout that a device chooses for a problem's B.
using Packer = std::function<Layout(const Problem&)>;
Packer packer_of(const Device& device);

struct ExpertForm {
  enum class Packing : std::uint8_t {
    none,
    packed,
    transposed,       ///< Packed for the forward product, and used in the backward one.
    only_transposed,  ///< The same without packing.
  };
  /// `lines` is the mean size of a group, or m if there are no groups.
  struct Size {
    std::int64_t lines;
    bool is_aligned;  ///< If not, n and k are odd or nearly so, and the strides are tight.
  };

  std::string name;
  Form form;
  Grouping grouping = Grouping::none;
  /// Each adds what fits the problem's extents. They are applied in order.
  std::vector<std::function<void(Problem&)>> parts{};
  Packing packing = Packing::none;

  /// `problem` has its extents, its layouts for a batch without groups, and one dimension of batch.
  [[nodiscard]] Problem completed(Problem problem, const Packer& packer) const;
  [[nodiscard]] Problem sized(const Size& size, const Packer& packer) const;
};

const std::vector<ExpertForm>& all_expert_forms();

/// Few lines in a group and a few hundred, each with aligned extents and without.
inline constexpr std::array<ExpertForm::Size, 4> expert_sizes{{{200, true}, {3, true}, {7, false}, {150, false}}};

/// Gives the operands that the groups share a batch stride of 0.
void cut_into_groups(Problem& problem, Grouping grouping);

}  // namespace gemmsmith::test
