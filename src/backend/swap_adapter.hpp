#pragma once

#include <memory>

#include "backend/family.hpp"

namespace gemmsmith::detail {

/// The adapter that computes D' = B' * A'. It moves no data. It turns a column-major D into a row-major one, and puts
/// the weights on a kernel's wide side when m is small.
std::unique_ptr<Family> make_swap_adapter();

}  // namespace gemmsmith::detail
