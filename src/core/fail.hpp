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
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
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
