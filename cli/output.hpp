// Files and progress.
#pragma once

#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::cli {

using Json = nlohmann::ordered_json;

/// Writes the pieces one after another. A failure leaves an earlier file of that name as it was.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces);

/// Throws if `output` cannot be written, or is the file `input`. For use before long work. An empty path passes.
void check_writable(const std::filesystem::path& output, const std::filesystem::path& input);

/// Does nothing if `path` is empty.
void write_json(const std::filesystem::path& path, const Json& list);

/// The fields that start the JSON object of a problem.
Json json_of(const Problem& problem);

/// On a terminal, shows what is being done on a line that the next output replaces.
void show_progress(std::size_t done, std::size_t total, std::string_view activity);

/// Prints a line of results at once, also into a pipe.
void print_line(std::string_view line);

}  // namespace gemmsmith::cli
