// Throws the library's one kind of error.
#pragma once

#include "gemmsmith/error.hpp"
#include "support/format.hpp"

namespace gemmsmith::detail {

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
