#include "cuda/hopper/widths.hpp"

#include <algorithm>

#include "support/integers.hpp"

namespace gemmsmith::detail::cuda::hopper {

WidthChoices::WidthChoices(const Geometry& geometry, const Settings& settings) : widths_(settings.shape.widths) {
  const Shape& shape = settings.shape;
  const std::int64_t rows = divide_up(geometry.m, shape.tile_m * shape.cluster_m) * geometry.batch.count();
  const std::int64_t fewest_tiles = rows * divide_up(geometry.n, widths_.most * shape.cluster_n);
  if (!widths_.vary() || fewest_tiles == 0) {
    add(widths_.most, true, false);
    return;
  }
  // The least width with which D has no more than so many tiles.
  const auto width_for = [&](std::int64_t count) { return divide_up(geometry.n, count / rows * shape.cluster_n); };
  const std::int64_t workers = settings.workers;
  const std::int64_t waves = divide_up(fewest_tiles, workers);
  const std::int64_t filling = width_for(waves * workers);
  add(filling, false, false);
  if (shape.cluster() <= 2 && shape.reduced_parts() == 1) add(width_for((waves + 1) * workers), false, false);
  // Its lines start on fewer cache lines, and its subtiles are whole.
  add(round_up(filling, 32), false, false);
  if (shape.reduced_parts() == 1) {
    add(width_for(fewest_tiles), true, false);
    if (const std::int64_t most_parts = workers / fewest_tiles; most_parts >= 2) {
      add(width_for(workers / most_parts), true, false);
      add(width_for(workers / std::max<std::int64_t>(most_parts / 2, 2)), true, false);
    }
  }
  for (int width = widths_.most; width >= widths_.least; width -= 64) add(width, false, true);
}

void WidthChoices::add(std::int64_t columns, bool may_split, bool is_for_tuner) {
  const auto width = static_cast<int>(std::max<std::int64_t>(round_up(columns, widths_.step), widths_.least));
  // A tile of up to 128 columns has a kernel of its own, which would multiply no more than it needs.
  is_for_tuner = is_for_tuner || (!may_split && widths_.least > 128 && columns <= 128);
  const auto listed = std::span(choices_).first(count_);
  if (const auto same = std::ranges::find(listed, width, &Choice::width); same != listed.end()) {
    same->may_split = same->may_split || may_split;
    same->is_for_tuner = same->is_for_tuner && is_for_tuner;
  } else {
    choices_.at(count_++) = {width, may_split, is_for_tuner};
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
