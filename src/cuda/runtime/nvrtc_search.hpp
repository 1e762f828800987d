// Where NVRTC is looked for.
#pragma once

#include <string>
#include <vector>

namespace gemmsmith::detail::cuda {

/// Comes before the usual places, but not before GEMMSMITH_NVRTC.
void look_for_nvrtc_in(const std::string& folder);

/// A driver loads nothing from a compiler of a later major version. Without a driver, any will do.
int newest_usable_version();

/// In the order in which they are tried.
std::vector<std::string> nvrtc_paths();

}  // namespace gemmsmith::detail::cuda
