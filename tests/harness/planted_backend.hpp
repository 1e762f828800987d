// A CPU whose catalog a test writes itself.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/family.hpp"

namespace gemmsmith::test {

/// A family with one candidate, which wraps the CPU's general kernel.
struct PlantedFamily {
  using Run = std::function<void(const detail::Kernel& real, detail::Geometry, detail::Arguments)>;

  std::string name;
  Run run = [](const detail::Kernel& real, const detail::Geometry& geometry, const detail::Arguments& arguments) {
    real.run(geometry, arguments);
  };
  double seconds = 1;
  std::size_t workspace_bytes = 0;
  std::function<void()> on_build = [] {};
  std::function<double()> timing = [] { return 1; };  ///< The seconds that the tuner finds for one run.
};

/// The last family stands for the general one.
Device plant(const std::vector<PlantedFamily>& families);

}  // namespace gemmsmith::test
