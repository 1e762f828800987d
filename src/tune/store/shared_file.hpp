// A text file that many processes add lines to. Its first line names its kind and the version of its format.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace gemmsmith::detail {

struct SharedFile {
  using Visitor = std::function<void(std::size_t, std::string_view)>;
  static constexpr std::size_t max_bytes = std::size_t{64} << 20U;

  std::string path;
  std::string_view kind;  ///< "tuning" or "record".

  /// Calls `visitor` with the number and the text of each line that has more than spaces and a '#' comment. A missing
  /// file has none. Throws if the file cannot be read, or is of another kind or version.
  void for_each_line(const Visitor& visitor) const;

  /// Adds a line with one write, so that a killed writer harms no other line. Throws if that fails, or
  /// would give a file that cannot be read.
  void append(std::string_view line) const;
};

/// Removes the first word from `text`, and returns it.
std::string_view take_word(std::string_view& text);

}  // namespace gemmsmith::detail
