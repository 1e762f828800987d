#pragma once

#include <cstdint>
#include <memory>

#include "backend/backend.hpp"
#include "cuda/runtime/driver.hpp"

namespace gemmsmith::detail::cuda {

/// A number that no other context of this process has had or will have.
std::uint64_t context_identity(Handle context);

std::unique_ptr<Backend> make_backend(Handle context);

}  // namespace gemmsmith::detail::cuda
