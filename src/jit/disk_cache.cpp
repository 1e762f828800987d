// An entry is one file, named by the hash of its key: the key, the binary, and a checksum of the binary.
#include "jit/disk_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <vector>

#include "gemmsmith/settings.hpp"
#include "support/environment.hpp"
#include "support/file_size_limit.hpp"
#include "support/integers.hpp"
#include "support/lock.hpp"
#include "support/log.hpp"

namespace gemmsmith {
namespace detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".gemmsmith-kernel";
constexpr std::size_t digest_length = 16;
constexpr std::uintmax_t max_entry_bytes = std::uintmax_t{64} << 20U;

std::string default_folder() {
  if (const auto chosen = text_variable("GEMMSMITH_CACHE_DIR")) return *chosen;
  if (const auto caches = text_variable("XDG_CACHE_HOME")) return *caches + "/gemmsmith";
  if (const auto home = text_variable("HOME")) return *home + "/.cache/gemmsmith";
  return {};
}

struct Folder {
  ForkSafeMutex mutex;
  std::string path = anchored(default_folder());
  std::atomic<bool> has_warned{false};
};

std::string digest(std::string_view bytes) { return formatted("{:0{}x}", hash_bytes(bytes), digest_length); }

fs::path entry_path(const fs::path& folder, std::string_view key) { return folder / digest(key).append(extension); }

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// An entry becomes code in this process, so one that another user could have written is not trusted.
bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void evict(const fs::path& folder) {
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::uintmax_t total = 0;
  std::error_code vanished;  // Other processes remove files too.
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.path().filename().string().find(extension) != digest_length) continue;
    const std::uintmax_t bytes = file.file_size(vanished);
    if (vanished) continue;
    entries.push_back({file.last_write_time(vanished), bytes, file.path()});
    total += bytes;
  }
  std::ranges::sort(entries, {}, &Entry::used);
  for (const Entry& entry : entries) {
    if (total <= max_disk_cache_bytes) break;
    fs::remove(entry.path, vanished);
    total -= entry.bytes;
  }
}

/// Written aside and renamed, so that a reader sees a whole entry or none.
void write_entry(const fs::path& folder, std::string_view key, std::string_view binary) {
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  const fs::path path = entry_path(folder, key);
  const std::string entry = concat(key, binary, digest(binary));
  if (!fits_file_size_limit(entry.size())) throw std::system_error(EFBIG, std::generic_category());
  std::string draft = path.string() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  const File file(descriptor < 0 ? nullptr : fdopen(descriptor, "w"), std::fclose);
  if (!file) throw std::system_error(errno, std::generic_category());
  if (std::fwrite(entry.data(), 1, entry.size(), file.get()) != entry.size() || std::fflush(file.get()) != 0) {
    fs::remove(draft);
    throw std::runtime_error("writing failed; the disk may be full");
  }
  fs::rename(draft, path);
}

}  // namespace

std::optional<std::string> load_binary(std::string_view key) {
  const fs::path folder = cache_dir();
  const fs::path path = entry_path(folder, key);
  // What is checked must be what is read, so both go through one descriptor.
  const File file(folder.empty() ? nullptr : std::fopen(path.c_str(), "re"), std::fclose);
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0 || !is_private(status)) return std::nullopt;
  const auto bytes = static_cast<std::size_t>(status.st_size);
  if (bytes <= key.size() + digest_length || bytes > max_entry_bytes) return std::nullopt;
  std::string entry(bytes, '\0');
  if (std::fread(entry.data(), 1, bytes, file.get()) != bytes) return std::nullopt;
  std::string binary = entry.substr(key.size(), bytes - key.size() - digest_length);
  if (!entry.starts_with(key) || !entry.ends_with(digest(binary))) return std::nullopt;
  futimens(fileno(file.get()), nullptr);
  return binary;
}

void store_binary(std::string_view key, std::string_view binary) {
  const fs::path folder = cache_dir();
  if (folder.empty()) return;
  try {
    write_entry(folder, key, binary);
    evict(folder);
  } catch (const std::runtime_error& error) {
    if (!immortal<Folder>().has_warned.exchange(true)) {
      warn("kernels cannot be cached in ", folder.string(), ", so each process compiles its own: ", error.what(),
           "; set GEMMSMITH_CACHE_DIR to a writable folder");
    }
  }
}

}  // namespace detail

void set_cache_dir(std::string_view path) {
  auto& folder = detail::immortal<detail::Folder>();
  const std::scoped_lock lock(folder.mutex);
  folder.path = detail::anchored(path);
  folder.has_warned = false;
}

std::string cache_dir() {
  auto& folder = detail::immortal<detail::Folder>();
  const std::scoped_lock lock(folder.mutex);
  return folder.path;
}

}  // namespace gemmsmith
