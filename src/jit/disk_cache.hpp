// Compiled kernels on disk, shared by any number of one user's processes.
//
// The cache is an optimisation only. A folder that cannot be used, or an entry that is damaged, is a miss.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gemmsmith::detail {

/// Beyond this, the entries used least recently are removed.
inline constexpr std::uintmax_t max_disk_cache_bytes = std::uintmax_t{512} << 20U;

/// `key` must hold everything that the binary depends on. It is stored whole, so a clash of hashes is a miss.
std::optional<std::string> load_binary(std::string_view key);
void store_binary(std::string_view key, std::string_view binary);

}  // namespace gemmsmith::detail
