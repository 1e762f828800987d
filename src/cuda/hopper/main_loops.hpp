// Which tasks the Hopper kernel takes, and by which of its main loops.
#pragma once

#include <string_view>

#include "cuda/hopper/device/shape.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail::cuda::hopper {

MainLoop main_loop_for(const Task& task);

std::string_view kernel_rejects(const Task& task);

/// A bit for each of the first few full-sized inputs, and outputs, of the epilogue whose elements are as wide as D's.
int staged_inputs(const Task& task);
int staged_outputs(const Task& task);

/// A bit for each of the first few vectors and scalars that the epilogue reads as f32.
int cached_auxiliaries(const Task& task);

/// For a task that the mixed-input loop takes.
WeightForm weight_form_of(const Task& task);

/// How many of A's or B's scales a promoted loop needs in each k-tile of a tile with so many lines of that input.
int scale_lines(const Task& task, bool is_a, int lines);

}  // namespace gemmsmith::detail::cuda::hopper
