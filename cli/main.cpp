// Parses the command line.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <new>

#include "cli/commands.hpp"
#include "cli/setup.hpp"
#include "gemmsmith/gemmsmith.hpp"

namespace gemmsmith::cli {
namespace {

void add_workload_options(CLI::App& command, Options& options) {
  CLI::Option* file = command.add_option("WORKLOAD", options.workload, "A file of problems");
  const auto add_cell = [&](const char* flag, const char* column, const char* help) {
    command.add_option(flag, options.problem[column], help)->excludes(file)->group("One problem, in place of a file");
  };
  add_cell("-m", "m", "Rows of A and D");
  add_cell("-n", "n", "Columns of B and D");
  add_cell("-k", "k", "Columns of A and rows of B");
  add_cell("--batch", "batch", "Matrices in the batch (1)");
  add_cell("--dtype", "a", "The type of A, and by default of B and D (f32)");
  add_cell("--b-dtype", "b", "The type of B");
  add_cell("--d-dtype", "d", "The type of D");
  add_cell("--a-layout", "a_layout", "row or col (row)");
  add_cell("--b-layout", "b_layout", "row or col (row)");
  add_cell("--math", "math", "strict, ieee, split, tf32, bf16, f16, fp8 or int8 (strict)");
  add_cell("--groups", "groups", "Cut one extent into this many groups, as experts do");
  add_cell("--grouping", "grouping", "The extent that the groups cut: m, n or k (m)");
  add_cell("--stored-rows", "stored_rows", "Gather the m rows from an A of this many");
  add_cell("--scales", "scales", "tensor, row, block128, run128, channel, group32, group128, mxfp4 or nvfp4");
  add_cell("--epilogue", "epilogue", "Steps joined by +, such as bias+gelu or swiglu+quantize");
  add_cell("--triangle", "triangle", "upper or lower: compute only that part of a square D");
  CLI::Option* random = command
                            .add_option("--random", options.random_problems,
                                        "Draw this many problems. The options for one problem fix their parts")
                            ->excludes(file)
                            ->check(CLI::Range(1, 100000));
  command.add_option("--seed", options.seed, "Of the random problems (1)")->needs(random);
  command.add_option("--reproducibility", options.reproducibility,
                     "deterministic, invariant or none, for every problem");
  command.add_option("--accumulation", options.accumulation, "strict or relaxed, for every problem");
  command.add_flag("--constant-b", options.b_is_constant, "Declare B constant, as a model's weights are");
  command
      .add_option("--max-workspace", options.limits.workspace_bytes, "The most workspace that a plan may use, in bytes")
      ->check(CLI::NonNegativeNumber);
  command
      .add_option("--max-processors", options.limits.processors,
                  "The most threads or multiprocessors that a plan may use")
      ->check(CLI::PositiveNumber);
  command.add_option("--json", options.json, "Write the results to this file too");
}

void add_run_options(CLI::App& command, Options& options) {
  command.add_option("A", options.a_file, "A .npy file")->required();
  command.add_option("B", options.b_file, "A .npy file")->required();
  command.add_option("-o,--output", options.d_file, "The .npy file for D")->required();
  CLI::Option* addend = command.add_option("-c", options.c_file, "A .npy file to add");
  command.add_option("--alpha", options.alpha, "The factor of A times B (1)");
  command.add_option("--beta", options.beta, "The factor of C (1)")->needs(addend);
  command.add_option("--d-dtype", options.problem["d"], "The type of D (the wider float of A and B, else s64)");
  command.add_option("--math", options.problem["math"], "strict, ieee, split, tf32, bf16 or f16 (strict)");
}

void add_bench_options(CLI::App& command, Options& options) {
  add_workload_options(command, options);
  command
      .add_option("--vs", options.peers,
                  "A peer: cublas, cublas-best, clblast, or the path of a BLAS library. May be repeated")
      ->allow_extra_args(false);
  command.add_option("--seconds", options.seconds, "The time to spend on each problem (1)")
      ->check(CLI::Range(0.0, 3600.0));
  CLI::Option* kernel = command.add_option("--kernel", options.kernel, "Time this candidate");
  command.add_flag("--every-kernel", options.every_kernel, "Also time every candidate, and race the fastest")
      ->excludes(kernel);
  command.add_flag("--tune", options.tunes, "Tune each problem first, unless the tuning file has it")->excludes(kernel);
  command.add_option("--plot", options.plot, "Draw the ratios to the peer in this SVG file")->needs("--vs");
}

void add_tune_options(CLI::App& command, Options& options) {
  add_workload_options(command, options);
  command.add_flag("--compile-only", options.compiles_only, "Time nothing; compile the kernels that plans would take");
  const auto add_budget = [&](const char* flag, int TuningOptions::* milliseconds, const char* help) {
    const auto set = [=](const double& seconds) {
      TuningOptions tuning = tuning_options();
      tuning.*milliseconds = static_cast<int>(seconds * 1e3);
      set_tuning_options(tuning);
    };
    command.add_option_function<double>(flag, set, help)->check(CLI::Range(0.001, 3600.0));
  };
  add_budget("--seconds", &TuningOptions::milliseconds, "The time for each problem's trials (about 1)");
  add_budget("--compile-seconds", &TuningOptions::compile_milliseconds,
             "How long compilations may start for each problem (1.5)");
}

int parse_and_run(int count, char** arguments) {
  CLI::App program("Multiplies matrices on CPUs and GPUs, and measures and checks the kernels that do it.",
                   "gemmsmith");
  program.set_version_flag("--version", std::string(version()));
  program.require_subcommand(1);
  Options options;
  int status = 0;
  const auto add_command = [&](const char* name, int (*function)(const Options&), const char* help) -> CLI::App& {
    CLI::App& command = *program.add_subcommand(name, help);
    command.add_option("--device", options.device, "cpu, cuda[:N] or opencl[:N] (CUDA if it is usable)");
    command.add_option("--threads", options.threads, "The most CPU threads for one product")
        ->check(CLI::PositiveNumber);
    command.add_option("--tuning-file", options.tuning_file, "Use the tuning results in this file, and add new ones");
    command.callback([&, function] {
      const std::string path = options.tuning_file.empty() ? tuning_file() : options.tuning_file;
      if (!path.empty()) use_tuning_file(options, path);
      const bool only_reads = options.compiles_only || (function != tune && !options.tunes);
      if (only_reads && !options.tuning_file.empty() && !std::filesystem::exists(path)) {
        std::cerr << "gemmsmith: " << path << " does not exist, so no problem has a tuning result\n";
      }
      if (options.threads != 0) set_num_threads(options.threads);
      status = function(options);
    });
    return command;
  };
  add_command("info", info, "List the devices, instruction sets, limits and cache paths");
  add_run_options(add_command("run", run, "Multiply two .npy files"), options);
  add_bench_options(add_command("bench", bench, "Check and time products, beside other libraries"), options);
  CLI::App& verifying =
      add_command("verify", verify, "Check every kernel that accepts a problem against the reference");
  add_workload_options(verifying, options);
  verifying.add_option("--kernel", options.kernel, "Check only the candidates whose names contain this");
  add_tune_options(add_command("tune", tune, "Find the fastest kernel for each problem, and save it"), options);
  CLI::App& explaining =
      add_command("explain", explain, "Rank the kernels for a problem, and say why others reject it");
  add_workload_options(explaining, options);
  explaining.add_option("--show", options.shown, "How many candidates to print (12)")->check(CLI::NonNegativeNumber);
  explaining
      .add_option("--format", options.format, "Print only the problems, as TunableOp or hipblaslt-bench has them")
      ->check(CLI::IsMember({"tunableop", "yaml"}));
  try {
    program.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? 0 : exit_bad_input;
  }
  return status;
}

}  // namespace
}  // namespace gemmsmith::cli

int main(int count, char** arguments) {
  try {
    const int status = gemmsmith::cli::parse_and_run(count, arguments);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    std::cerr << "gemmsmith: the standard output could not be written\n";
  } catch (const std::bad_alloc&) {
    std::cerr << "gemmsmith: the operands do not fit in the host's memory\n";
  } catch (const std::exception& error) {
    std::cerr << "gemmsmith: " << error.what() << '\n';
  }
  return gemmsmith::cli::exit_bad_input;
}
