#include "workload/suite_header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>

#include "workload/refuse.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::array<std::string_view, 16> suite_columns{
    "m",        "n",    "k",      "batch",    "a",        "b",      "d",        "a_layout",
    "b_layout", "math", "scales", "epilogue", "triangle", "groups", "grouping", "stored_rows"};
constexpr std::array<std::string_view, 3> extent_columns{"m", "n", "k"};

/// Other tools' words for what our columns say. To ignore such a column would measure another problem.
constexpr std::array<std::string_view, 13> foreign_words{"type",  "precision", "layout", "trans",      "batch",
                                                         "scale", "epilog",    "bias",   "activation", "lda",
                                                         "ldb",   "ldc",       "uplo"};

/// A header is looked for in this many lines that have any text and are no comments.
constexpr int max_title_lines = 50;

std::string letters_of(std::string_view name) {
  std::string letters(name);
  std::erase_if(letters, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return letters;
}

/// The fewest letters to add, drop or replace.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> distances(to.size() + 1);
  std::iota(distances.begin(), distances.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = distances[0]++;
    for (std::size_t index = 0; index < to.size(); ++index) {
      const std::size_t replaced = diagonal + (letter == to[index] ? 0 : 1);
      diagonal = distances[index + 1];
      distances[index + 1] = std::min({replaced, diagonal + 1, distances[index] + 1});
    }
  }
  return distances.back();
}

bool resembles_suite_column(std::string_view name) {
  const std::string letters = letters_of(name);
  const auto is_close = [&](std::string_view column) {
    const std::string own = letters_of(column);
    if (own.size() == 1) return !letters.empty() && letters.find_first_not_of(own) == std::string::npos;
    return std::ranges::is_permutation(letters, own) || edit_distance(letters, own) <= (own.size() > 6 ? 2U : 1U);
  };
  const auto is_in_name = [&](std::string_view word) {
    return letters.starts_with(word) || letters.ends_with(word) || letters.substr(1).starts_with(word);
  };
  if (letters.empty() || letters == "path" || letters == "transformer") return false;
  const bool is_lone_letter = letters.size() == 1 && std::isalpha(static_cast<unsigned char>(letters[0])) != 0;
  return is_lone_letter || std::ranges::any_of(suite_columns, is_close) ||
         std::ranges::any_of(foreign_words, is_in_name);
}

}  // namespace

bool is_suite_column(std::string_view name) { return std::ranges::count(suite_columns, name) != 0; }

std::optional<Dialect> find_suite_header(std::string_view text) {
  std::string separators = ",;\t|";
  std::optional<Dialect> incomplete;
  int title_lines = 0;
  for (std::size_t number = 1; !text.empty() && title_lines < max_title_lines; ++number) {
    const std::string line = lower_case(std::string(take_line(text).substr(0, 1U << 16U)));
    if (line.starts_with("sep=") && line.size() > 4) separators = line.substr(4, 1);
    // A column of row numbers may be named '#'.
    const bool is_comment = trimmed(line).starts_with('#') && line.find_first_of(separators) != 1;
    if (is_comment || line.find_first_not_of(separators + "\" ") == std::string::npos) continue;
    ++title_lines;
    for (const char separator : separators) {
      const Cells cells = cells_of(line, separator);
      const auto is_present = [&](std::string_view column) { return std::ranges::count(cells, column) != 0; };
      if (std::ranges::all_of(extent_columns, is_present)) return Dialect{separator, number};
      if (!incomplete && std::ranges::count_if(suite_columns, is_present) >= 2) incomplete = {separator, number};
    }
  }
  return incomplete;
}

Cells column_names(Cells header) {
  std::ranges::transform(header, header.begin(), lower_case);
  for (const std::string& name : header) {
    if (is_suite_column(name)) {
      if (std::ranges::count(header, name) > 1) refuse("the header has the column '{}' twice", name);
    } else if (resembles_suite_column(name)) {
      refuse("the header has the unknown column '{:.40}', which looks like one of ours; the columns are {}", name,
             fmt::join(suite_columns, ", "));
    }
  }
  for (const std::string_view required : extent_columns) {
    if (std::ranges::count(header, required) == 0) refuse("the header lacks the column '{}'", required);
  }
  return header;
}

}  // namespace gemmsmith::workload
