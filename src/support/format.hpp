// Builds text with fmt. The host program's locale is ignored: kernel names, source and tuning keys are built so.
#pragma once

#include <fmt/core.h>

#include <array>
#include <string>
#include <string_view>
#include <type_traits>

namespace gemmsmith::detail {

/// The library's private copy of fmt::vformat, so that it needs no libfmt at run time.
std::string format_erased(std::string_view pattern, fmt::format_args arguments);

template <class... Values>
std::string formatted(std::string_view pattern, const Values&... values) {
  return format_erased(pattern, fmt::make_format_args(values...));
}

/// The parts, one after another. A real number shows six digits.
template <class... Parts>
std::string concat(const Parts&... parts) {
  static constexpr auto pattern = [] {
    std::array<char, 4 * sizeof...(Parts) + 1> letters{};
    char* end = letters.data();
    for (const std::string_view field : {std::is_floating_point_v<Parts> ? "{:g}" : "{}" ...})
      end += field.copy(end, field.size());
    return letters;
  }();
  return formatted(pattern.data(), parts...);
}

}  // namespace gemmsmith::detail
