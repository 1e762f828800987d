#include "support/environment.hpp"

#include <charconv>
#include <cstdlib>
#include <filesystem>

#include "support/log.hpp"

namespace gemmsmith::detail {

std::optional<std::string> text_variable(const char* name) {
  const char* value = secure_getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<int> integer_variable(const char* name, int least, int most) {
  const std::optional<std::string> text = text_variable(name);
  if (!text) return std::nullopt;
  int value = 0;
  const char* end = text->data() + text->size();
  const auto [stop, error] = std::from_chars(text->data(), end, value);
  if (error == std::errc{} && stop == end && value >= least && value <= most) return value;
  warn(name, " is '", *text, "' and is ignored; it must be a whole number from ", least, " to ", most);
  return std::nullopt;
}

std::string anchored(std::string_view path) {
  std::error_code no_folder;
  return std::filesystem::absolute(path, no_folder);
}

}  // namespace gemmsmith::detail
