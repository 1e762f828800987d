// The inside of a plan: a built kernel, and the checks that guard each run of it.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/family.hpp"
#include "plan/shortcut.hpp"
#include "problem/footprint.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail {

struct OperandBounds {
  Bounds a;
  Bounds b;
  Bounds c;
  Bounds d;

  explicit OperandBounds(const Geometry& geometry);
};

struct Prepared {
  Task task;
  Candidate candidate;
  std::unique_ptr<const Kernel> kernel;
  OperandBounds bounds;
  bool is_integer_throughout = epilogue_type(task) == DType::s64;
  Shortcut shortcut{task, kernel->host_call()};

  /// Builds the candidate.
  Prepared(const Task& planned, const Candidate& chosen)
      : task(planned), candidate(chosen), kernel(chosen.family->build(planned, chosen)), bounds(planned) {}

  /// Checks the operands, and queues the product only if all is well.
  void run(const Backend& backend, const Operands& operands, const Stream& stream) const {
    if (!shortcut.try_run(operands)) run_checked(backend, operands, stream);
  }

 private:
  void run_checked(const Backend& backend, const Operands& operands, const Stream& stream) const;
};

}  // namespace gemmsmith::detail
