#pragma once

#include <memory>

#include "backend/family.hpp"
#include "cuda/hopper/settings.hpp"
#include "cuda/runtime/gpu.hpp"

namespace gemmsmith::detail::cuda::hopper {

std::unique_ptr<Kernel> make_kernel(Gpu& gpu, const Task& task, const Settings& settings);

}  // namespace gemmsmith::detail::cuda::hopper
