// Rejects a user's input.
#pragma once

#include <fmt/core.h>

#include <utility>

#include "gemmsmith/error.hpp"

namespace gemmsmith::workload {

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> format, Values&&... values) {
  throw Error(Status::invalid_argument, fmt::format(format, std::forward<Values>(values)...));
}

}  // namespace gemmsmith::workload
