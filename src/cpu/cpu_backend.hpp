#pragma once

#include <memory>

#include "core/backend.hpp"

namespace gemmsmith::detail::cpu {

std::unique_ptr<Backend> make_backend();

}  // namespace gemmsmith::detail::cpu
