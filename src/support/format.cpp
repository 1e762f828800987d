// Compiled apart, with fmt's definitions in place.
#define FMT_HEADER_ONLY 1
#include "support/format.hpp"

#include <fmt/format.h>

namespace gemmsmith::detail {

std::string format_erased(std::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace gemmsmith::detail
