// Presents measurements.
#pragma once

#include <span>
#include <string>

#include "cli/bench/measurement.hpp"
#include "cli/output.hpp"

namespace gemmsmith::cli {

std::string table_header();
std::string table_row(const Measurement& measurement);

/// The geometric mean and the worst row: against the fastest peer of each row, and against each peer.
void print_summary(std::span<const Measurement> measurements);

/// The ten rows in which we do worst against the fastest peer.
void print_worst_rows(std::span<const Measurement> measurements);

Json json_of(std::span<const Measurement> measurements);

/// An SVG bar chart of the ratios to the fastest peer.
std::string plot_of(std::span<const Measurement> measurements, const std::string& title);

}  // namespace gemmsmith::cli
