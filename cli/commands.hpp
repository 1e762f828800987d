// The subcommands and their options. Each returns the exit status, and throws for bad input.
#pragma once

#include <string>
#include <vector>

#include "workload/workload.hpp"

namespace gemmsmith::cli {

inline constexpr int exit_wrong_result = 1;
inline constexpr int exit_bad_input = 2;

struct Options {
  std::string device;  ///< Empty picks the best.
  int threads = 0;

  // A workload: a file, one problem, or random ones.
  std::string workload;
  workload::SuiteRow problem;
  std::size_t random_problems = 0;
  std::uint64_t seed = 1;
  std::string reproducibility;
  std::string accumulation;
  bool b_is_constant = false;
  Limits limits;
  std::string kernel;
  std::string json;
  std::string tuning_file;

  // run
  std::string a_file;
  std::string b_file;
  std::string c_file;
  std::string d_file;
  double alpha = 1;
  double beta = 1;

  // bench
  std::vector<std::string> peers;
  double seconds = 1;
  bool tunes = false;
  bool every_kernel = false;
  std::string plot;

  // tune
  bool compiles_only = false;

  // explain
  std::size_t shown = 12;
  std::string format;  ///< Empty for the report.
};

int info(const Options& options);
int run(const Options& options);
int bench(const Options& options);
int verify(const Options& options);
int tune(const Options& options);
int explain(const Options& options);

}  // namespace gemmsmith::cli
