#pragma once

#include <stdexcept>
#include <string>

#include "gemmsmith/export.h"

namespace gemmsmith {

enum class Status {
  invalid_argument = 1,  ///< The call describes no valid product, or breaks a promise that it made.
  unsupported = 2,       ///< The product is valid, but no kernel meets the options given.
  unavailable = 3,       ///< The device, its driver or its compiler is missing.
  out_of_memory = 4,
  device_error = 5,  ///< The driver or the compiler failed; the message quotes it.
};

/// The one exception type of the library. A call that is refused has not touched D.
class GEMMSMITH_API Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] Status status() const noexcept { return status_; }

 private:
  Status status_;
};

}  // namespace gemmsmith
