// Kernel source files, built into the library.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "support/integers.hpp"

namespace gemmsmith::detail {

struct EmbeddedFile {
  const char* path;       ///< From src/, as #include lines name it.
  std::string_view text;  ///< Followed by a zero byte.
};

std::span<const EmbeddedFile> embedded_files();

/// The file whose path ends so. There must be one.
inline const EmbeddedFile& embedded_file(std::string_view ending) {
  return *std::ranges::find_if(embedded_files(),
                               [&](const EmbeddedFile& file) { return std::string_view(file.path).ends_with(ending); });
}

/// Of one back end's files and the numerics that they include, so that a change to another back end leaves it alone.
inline std::uint64_t embedded_files_hash(std::string_view folder) {
  std::uint64_t hash = 0;
  for (const EmbeddedFile& file : embedded_files()) {
    const std::string_view path = file.path;
    if (path.starts_with(folder) || path.starts_with("numerics/")) hash = mix(hash, hash_bytes(file.text));
  }
  return hash;
}

}  // namespace gemmsmith::detail
