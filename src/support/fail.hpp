// Builds messages and throws them.
#pragma once

#include <charconv>
#include <cstdint>
#include <limits>
#include <locale>
#include <sstream>
#include <string>

#include "gemmsmith/error.hpp"

namespace gemmsmith::detail {

template <class Part>
concept WholeNumber = std::is_same_v<Part, int> || std::is_same_v<Part, std::int64_t>;

/// The parts, streamed one after another. The host program's locale is ignored: kernel names and source are built so.
template <class... Parts>
std::string concat(const Parts&... parts) {
  if constexpr (((std::is_convertible_v<Parts, std::string_view> || WholeNumber<Parts>) && ...)) {
    // Planning beside a tuning result spells keys and names, and a stream is slow to make.
    const auto most_letters = []<class Part>(const Part& part) -> std::size_t {
      if constexpr (WholeNumber<Part>) {
        return std::numeric_limits<Part>::digits10 + 2;
      } else {
        return std::string_view(part).size();
      }
    };
    std::string text((most_letters(parts) + ... + 0), '\0');
    char* end = text.data();
    const auto append = [&]<class Part>(const Part& part) {
      if constexpr (WholeNumber<Part>) {
        end = std::to_chars(end, end + most_letters(part), part).ptr;
      } else {
        end += std::string_view(part).copy(end, std::string_view::npos);
      }
    };
    (append(parts), ...);
    text.resize(static_cast<std::size_t>(end - text.data()));
    return text;
  } else {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    (text << ... << parts);
    return text.str();
  }
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, const Parts&... parts) {
  throw Error(status, concat(parts...));
}

/// Rejects the caller's input.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Status::invalid_argument, parts...);
}

}  // namespace gemmsmith::detail
