// The GPU's tile scheduler, run on the host.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "cuda/hopper/settings.hpp"
#include "tests/harness/forms.hpp"

namespace gemmsmith::detail::cuda {
namespace {

void expect_every_place_once(const Schedule& schedule, unsigned matrices) {
  std::set<std::array<unsigned, 3>> places;
  for (unsigned tile = 0; tile < schedule.whole_tiles + schedule.split_tiles; ++tile) {
    const auto [matrix, row, column] = schedule.place(tile);
    ASSERT_TRUE(matrix < matrices && row < schedule.tile_rows && column < schedule.tile_columns);
    places.insert({matrix, row, column});
  }
  ASSERT_EQ(places.size(), matrices * schedule.tile_rows * schedule.tile_columns);
}

void expect_every_step_once(const Schedule& schedule) {
  std::map<unsigned, unsigned> steps_done;
  std::map<unsigned, std::vector<unsigned>> workers_of;
  for (unsigned worker = 0; worker < schedule.workers; ++worker) {
    WorkQueue queue(schedule, worker);
    for (Work work{}; queue.next(schedule, work);) {
      ASSERT_EQ(work.first_step, steps_done[work.tile]);
      steps_done[work.tile] = work.last_step;
      workers_of[work.tile].push_back(worker);
    }
  }
  ASSERT_EQ(steps_done.size(), schedule.whole_tiles + schedule.split_tiles);
  std::set<unsigned> slots;
  std::set<unsigned> counters;
  for (const auto& [tile, workers] : workers_of) {
    ASSERT_EQ(steps_done[tile], schedule.steps);
    if (workers.size() == 1) continue;
    const Sharers group = schedule.sharers(tile);
    ASSERT_EQ(group.first, workers.front());
    ASSERT_EQ(group.count, workers.size());
    ASSERT_TRUE(counters.insert(group.first).second);
    ASSERT_TRUE(!schedule.shares_in_pairs() || group.count == 2);
    for (unsigned position = 0; position < (schedule.shares_in_pairs() ? 1 : group.count); ++position) {
      ASSERT_LT(schedule.slot(tile, group, position), schedule.slot_count());
      ASSERT_TRUE(slots.insert(schedule.slot(tile, group, position)).second);
    }
  }
}

TEST(Schedule, CoversEveryStepOfEveryTileOnce) {
  std::minstd_rand engine(3);
  const auto draw = [&](int least, int most) { return std::uniform_int_distribution(least, most)(engine); };
  int split = 0;
  for (int trial = 0; trial < 3000 && !HasFatalFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const Task task =
        normalise(test::Form{DType::f16}.tight(draw(1, 900), draw(1, 900), draw(1, 2000), draw(1, 2)), 16);
    hopper::Settings settings{};
    settings.shape.tile_m = 128;
    settings.shape.tile_n = 64;
    settings.shape.cluster_m = settings.shape.cluster_n = settings.shape.cluster_k = settings.shape.block_k = 1;
    settings.workers = static_cast<std::int16_t>(draw(1, 132));
    settings.split = static_cast<std::uint8_t>(draw(0, 5));
    settings.order = {static_cast<std::uint8_t>(draw(0, 8)), draw(0, 1) == 1};
    const Schedule schedule = hopper::make_schedule(task, settings);
    expect_every_place_once(schedule, static_cast<unsigned>(task.batch.count()));
    expect_every_step_once(schedule);
    split += static_cast<int>(schedule.split_tiles != 0);
  }
  EXPECT_GT(split, 500);
}

TEST(Schedule, HilbertOrderStepsToANeighbour) {
  const Schedule schedule = order_tiles(normalise(test::Form{}.tight(8, 24, 1), 16), 1, 1, 132, {8, true});
  for (unsigned tile = 1; tile < schedule.whole_tiles; ++tile) {
    const TilePlace from = schedule.place(tile - 1);
    const TilePlace to = schedule.place(tile);
    ASSERT_EQ(std::abs(int(from.row - to.row)) + std::abs(int(from.column - to.column)), 1) << tile;
  }
}

}  // namespace
}  // namespace gemmsmith::detail::cuda
