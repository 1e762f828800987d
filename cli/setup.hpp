// What the options select: the device and the problems.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "gemmsmith/device.hpp"

namespace gemmsmith::cli {

/// The device named, else the first GPU, else the CPU with a note on why.
Device open_device(const Options& options);

/// The device's name and model.
std::string title_of(const Device& device);

/// Throws if the file is no tuning file, or if an output of the command would replace it.
void use_tuning_file(const Options& options, const std::string& path);

/// Every problem is valid for the device, so a bad one is found before any work starts.
std::vector<workload::Entry> load_workload(const Options& options, const Device& device);

/// Throws unless the host has the memory to hold and check the problem's operands.
void check_fits_in_memory(const workload::Entry& entry);

}  // namespace gemmsmith::cli
