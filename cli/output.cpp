#include "cli/output.hpp"

#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "workload/refuse.hpp"
#include "workload/workload.hpp"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;
using workload::refuse;

constexpr std::string_view clear_line = "\r\033[K";

[[noreturn]] void refuse_path(const fs::path& path, int error) {
  refuse("cannot write {}: {}", path.string(), std::generic_category().message(error));
}

}  // namespace

void write_file(const fs::path& path, std::initializer_list<std::string_view> pieces) {
  const bool is_special =
      fs::exists(path) && !fs::is_regular_file(path);  // Such as a pipe, which a rename would replace.
  const fs::path target = is_special ? path : fs::weakly_canonical(path);
  const fs::path written = is_special ? path : fs::path(fmt::format("{}.{}.part", target.string(), getpid()));
  std::ofstream file(written, std::ios::binary);
  for (const std::string_view piece : pieces) file << piece;
  file.close();
  if (!file) {
    const int error = errno;
    if (!is_special) unlink(written.c_str());
    refuse_path(path, error);
  }
  if (!is_special) fs::rename(written, target);
}

void check_writable(const fs::path& output, const fs::path& input) {
  if (output.empty()) return;
  if (fs::is_directory(output)) refuse_path(output, EISDIR);
  if (std::error_code absent; fs::equivalent(output, input, absent))
    refuse("{} is the input; write to another file", output.string());
  const fs::path probed = fs::exists(output) ? output : fs::absolute(output).parent_path();
  if (access(probed.c_str(), W_OK) != 0) refuse_path(output, errno);
}

void write_json(const fs::path& path, const Json& list) {
  if (!path.empty()) write_file(path, {list.dump(1, ' ', false, Json::error_handler_t::replace), "\n"});
}

Json json_of(const Problem& problem) {
  return {{"problem", workload::label_of(problem)},
          {"m", problem.m},
          {"n", problem.n},
          {"k", problem.k},
          {"batch", problem.batch.count()},
          {"grouping", name_of(problem.grouping)},
          {"a", name_of(problem.a.type)},
          {"b", name_of(problem.b.type)},
          {"d", name_of(problem.d.type)},
          {"a_layout", problem.a.column_stride == 1 ? "row" : "col"},
          {"b_layout", problem.b.column_stride == 1 ? "row" : "col"},
          {"math", name_of(problem.numerics.math)}};
}

void show_progress(std::size_t done, std::size_t total, std::string_view activity) {
  if (isatty(STDERR_FILENO) != 0) std::cerr << fmt::format("{}[{}/{}] {:.66}", clear_line, done + 1, total, activity);
}

void print_line(std::string_view line) {
  if (isatty(STDERR_FILENO) != 0) std::cerr << clear_line;
  std::cout << line << '\n' << std::flush;
}

}  // namespace gemmsmith::cli
