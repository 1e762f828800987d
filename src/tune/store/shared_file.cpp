#include "tune/store/shared_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "support/fail.hpp"
#include "support/file_size_limit.hpp"

namespace gemmsmith::detail {
namespace {

constexpr std::string_view version = "1";

bool is_space(char character) { return character == ' ' || character == '\t'; }
bool ends_line(char character) { return character == '\r' || character == '\n'; }

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";  // Joined files have one at each joint.
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string title_of(const SharedFile& file) { return concat("# gemmsmith ", file.kind, " file, version "); }

[[noreturn]] void refuse_access(const SharedFile& file) {
  refuse(file.path, ": ", std::generic_category().message(errno));
}

/// Our own writers hold the lock for one write. Any other holder may keep it for ever, and must not stall a product, so
/// the file is then used without it. That risks no more than a skipped line, since each is added by a single write.
void lock_if_soon_free(int descriptor, int lock) {
  static std::atomic<bool> is_held_by_another = false;
  const int attempts = is_held_by_another ? 1 : 50;
  for (int attempt = 1; flock(descriptor, lock | LOCK_NB) != 0; ++attempt) {
    if (errno != EWOULDBLOCK || attempt == attempts) {
      is_held_by_another = true;
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  is_held_by_another = false;
}

/// An open file, locked against writers if that takes little waiting.
class LockedFile {
 public:
  LockedFile(const SharedFile& file, int flags, int lock)
      : descriptor_(open(file.path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
    if (descriptor_ >= 0) lock_if_soon_free(descriptor_, lock);
  }
  ~LockedFile() {
    if (descriptor_ < 0) return;
    flock(descriptor_, LOCK_UN);  // Closing would not release it if a child has been forked meanwhile.
    close(descriptor_);
  }
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

std::string read_text(const SharedFile& file) {
  const LockedFile locked(file, O_RDONLY, LOCK_SH);
  if (locked.descriptor() < 0 && errno == ENOENT) return {};
  struct stat status{};
  if (locked.descriptor() < 0 || fstat(locked.descriptor(), &status) != 0) refuse_access(file);
  if (!S_ISREG(status.st_mode)) refuse(file.path, ": a ", file.kind, " file must be a regular file");
  if (static_cast<std::size_t>(status.st_size) > SharedFile::max_bytes) {
    refuse(file.path, ": the file is larger than the limit of ", SharedFile::max_bytes >> 20U, " MiB");
  }
  std::string text(static_cast<std::size_t>(status.st_size), '\0');
  if (read(locked.descriptor(), text.data(), text.size()) != status.st_size) refuse_access(file);
  return text;
}

/// Returns whether the text has a title.
bool read_lines(const SharedFile& file, std::string_view text, const SharedFile::Visitor& visitor) {
  const auto& [path, kind] = file;
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    refuse(path, ": the file is UTF-16; save it as UTF-8 text");
  }
  const std::string title = title_of(file);
  bool has_title = false;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t length = std::string_view(text.begin(), std::ranges::find_if(text, ends_line)).size();
    std::string_view line = trimmed(text.substr(0, length));
    text.remove_prefix(std::min(length + (text.substr(length).starts_with("\r\n") ? 2 : 1), text.size()));
    if (line.starts_with(title)) {
      line.remove_prefix(title.size());
      if (line != version) {
        refuse(path, ":", number, ": the format has version ", line.substr(0, 20), ", but this library reads version ",
               version);
      }
      has_title = true;
    } else if (line = trimmed(line.substr(0, line.find('#'))); !line.empty()) {
      if (!has_title) {
        refuse(path, ":", number, ": this is no ", kind, " file, for it does not begin with '", title, version,
               "'; name another, which need not exist");
      }
      visitor(number, line);
    }
  }
  return has_title;
}

}  // namespace

void SharedFile::for_each_line(const Visitor& visitor) const { read_lines(*this, read_text(*this), visitor); }

void SharedFile::append(std::string_view line) const {
  const LockedFile locked(*this, O_RDWR | O_APPEND | O_CREAT, LOCK_EX);
  struct stat status{};
  if (locked.descriptor() < 0 || fstat(locked.descriptor(), &status) != 0) refuse_access(*this);
  char last = '\n';
  if (status.st_size != 0 && pread(locked.descriptor(), &last, 1, status.st_size - 1) != 1) refuse_access(*this);
  std::string text = last == '\n' ? "" : "\n";
  // Another file may have taken this name since it was read.
  std::string start(std::min<std::size_t>(static_cast<std::size_t>(status.st_size), 4096), '\0');
  if (pread(locked.descriptor(), start.data(), start.size(), 0) < 0) refuse_access(*this);
  if (!read_lines(*this, start, [](std::size_t, std::string_view) {})) text += concat(title_of(*this), version, "\n");
  text += concat(line, "\n");
  if (static_cast<std::size_t>(status.st_size) + text.size() > max_bytes)
    refuse(path, ": the file has reached the limit of ", max_bytes >> 20U, " MiB");
  if (!can_append(locked.descriptor(), text.size()))
    refuse(path, ": the file has reached the process's limit on the size of files");
  errno = ENOSPC;  // A short write sets none.
  if (write(locked.descriptor(), text.data(), text.size()) != std::ssize(text)) refuse_access(*this);
}

std::string_view take_word(std::string_view& text) {
  const std::string_view word(text.begin(), std::ranges::find_if(text, is_space));
  text = trimmed(text.substr(word.size()));
  return word;
}

}  // namespace gemmsmith::detail
