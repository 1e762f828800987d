// Builds messages and throws them.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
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
    std::string text;
    text.reserve(64);
    const auto append = [&]<class Part>(const Part& part) {
      if constexpr (WholeNumber<Part>) {
        std::array<char, 20> digits;  // NOLINT(*-member-init): to_chars fills what is read.
        text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), part).ptr);
      } else {
        text += part;
      }
    };
    (append(parts), ...);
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
