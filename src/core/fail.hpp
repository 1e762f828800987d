// Builds messages and throws them.
#pragma once

#include <locale>
#include <sstream>
#include <string>

#include "gemmsmith/error.hpp"

namespace gemmsmith::detail {

/// The parts, streamed one after another. The host program's locale is ignored: kernel names and source are built so.
template <class... Parts>
std::string concat(const Parts&... parts) {
  if constexpr (((std::is_convertible_v<Parts, std::string_view> || std::is_same_v<Parts, int>) && ...)) {
    // Finding a candidate by name spells hundreds of them, and a stream is slow to make.
    std::string text;
    const auto append = [&]<class Part>(const Part& part) {
      if constexpr (std::is_same_v<Part, int>) {
        text += std::to_string(part);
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
