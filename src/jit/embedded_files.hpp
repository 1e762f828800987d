// Kernel source files, built into the library.
#pragma once

#include <span>
#include <string_view>

#include "core/arithmetic.hpp"

namespace gemmsmith::detail {

struct EmbeddedFile {
  const char* path;       ///< From src/, as #include lines name it.
  std::string_view text;  ///< Followed by a zero byte.
};

std::span<const EmbeddedFile> embedded_files();

inline std::uint64_t embedded_files_hash() {
  static const std::uint64_t all = [] {
    std::uint64_t hash = 0;
    for (const EmbeddedFile& file : embedded_files()) hash = mix(hash, hash_bytes(file.text));
    return hash;
  }();
  return all;
}

}  // namespace gemmsmith::detail
