#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "cpu/isa.hpp"

namespace gemmsmith::detail::cpu {

/// The back end keeps a reference to the sets.
std::unique_ptr<Backend> make_backend(const InstructionSets& sets = detected_sets());

}  // namespace gemmsmith::detail::cpu
