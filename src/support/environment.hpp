// Reads environment variables. An empty one counts as unset.
#pragma once

#include <optional>
#include <string>

namespace gemmsmith::detail {

std::optional<std::string> text_variable(const char* name);

/// A value that is no whole number from `least` to `most` is ignored with a warning: a typing error in a job script
/// should not stop a program that only uses the library underneath.
std::optional<int> integer_variable(const char* name, int least, int most);

/// A path that still names its file after the program has changed its folder. Empty stays empty.
std::string anchored(std::string_view path);

}  // namespace gemmsmith::detail
