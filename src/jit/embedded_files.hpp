// Kernel source files, built into the library.
#pragma once

#include <span>
#include <string_view>

namespace gemmsmith::detail {

struct EmbeddedFile {
  const char* path;       ///< From src/, as #include lines name it.
  std::string_view text;  ///< Followed by a zero byte.
};

std::span<const EmbeddedFile> embedded_files();

}  // namespace gemmsmith::detail
