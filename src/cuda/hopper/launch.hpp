#pragma once

#include <memory>

#include "core/family.hpp"
#include "cuda/gpu.hpp"
#include "cuda/hopper/settings.hpp"

namespace gemmsmith::detail::cuda::hopper {

std::unique_ptr<Kernel> make_kernel(Gpu& gpu, const Task& task, const Settings& settings);

}  // namespace gemmsmith::detail::cuda::hopper
