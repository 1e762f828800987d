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

void expect_every_k_tile_once(const Schedule& schedule) {
  std::map<unsigned, unsigned> k_tiles_done;
  std::map<unsigned, std::vector<unsigned>> workers_of;
  for (unsigned worker = 0; worker < schedule.workers; ++worker) {
    WorkSequence queue(schedule, worker);
    for (Work work{}; queue.next(schedule, work);) {
      ASSERT_EQ(work.first_k_tile, k_tiles_done[work.tile]);
      k_tiles_done[work.tile] = work.last_k_tile;
      workers_of[work.tile].push_back(worker);
    }
  }
  ASSERT_EQ(k_tiles_done.size(), schedule.whole_tiles + schedule.split_tiles);
  std::set<unsigned> slots;
  std::set<unsigned> counters;
  for (const auto& [tile, workers] : workers_of) {
    ASSERT_EQ(k_tiles_done[tile], schedule.k_tiles);
    if (workers.size() == 1) continue;
    const SplitWorkers group = schedule.workers_of(tile);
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
    settings.shape.cluster_m = settings.shape.cluster_n = settings.shape.cluster_k = settings.shape.k_slices = 1;
    settings.workers = static_cast<std::int16_t>(draw(1, 132));
    settings.split = static_cast<std::uint8_t>(draw(0, 5));
    settings.order = {static_cast<std::uint8_t>(draw(0, 8)), draw(0, 1) == 1};
    const Schedule schedule = hopper::make_schedule(task, settings);
    expect_every_place_once(schedule, static_cast<unsigned>(task.batch.count()));
    expect_every_k_tile_once(schedule);
    split += static_cast<int>(schedule.split_tiles != 0);
  }
  EXPECT_GT(split, 500);
}

TEST(Schedule, NeighboursInOneWaveShareTheInputThatIsNotMulticast) {
  for (const auto& [m, n] : {std::pair{512, 1024}, std::pair{1024, 512}}) {
    for (const bool multicasts_a : {false, true}) {
      hopper::Settings settings{};
      settings.shape.tile_m = settings.shape.tile_n = 64;
      settings.shape.cluster_m = multicasts_a ? 1 : 2;
      settings.shape.cluster_n = multicasts_a ? 2 : 1;
      settings.workers = 66;
      const Schedule schedule =
          hopper::make_schedule(normalise(test::Form{DType::f16}.tight(m, n, 4096), 16), settings);
      expect_every_place_once(schedule, 1);
      for (unsigned tile = 0; tile < 8; ++tile)
        EXPECT_EQ(multicasts_a ? schedule.place(tile).column : schedule.place(tile).row, 0U) << m << " " << tile;
    }
  }
}

TEST(Schedule, CoversATriangleOnceAndNoTileBeyondIt) {
  for (const Triangle triangle : {Triangle::lower, Triangle::upper}) {
    for (const int ratio : {1, 2, 4}) {
      for (std::int64_t extent = 2; extent < 150; extent += 7) {
        const Task task = normalise(test::Form{}.tight(extent, extent, 1, {2}), 16);
        const Schedule schedule = order_tiles(task, 4, 4 / ratio, static_cast<int>(extent), triangle);
        std::set<std::array<unsigned, 3>> places;
        for (unsigned tile = 0; tile < schedule.whole_tiles; ++tile) {
          const auto [matrix, row, column] = schedule.place_in_triangle(tile, triangle_sign(triangle));
          ASSERT_TRUE(matrix < 2 && row < schedule.tile_rows && column < schedule.tile_columns);
          ASSERT_GE(triangle_sign(triangle) * (static_cast<int>(row) - static_cast<int>(column) / ratio), 0);
          places.insert({matrix, row, column});
        }
        const std::int64_t rows = (extent + 3) / 4;
        ASSERT_EQ(std::ssize(places), rows * (rows + 1) * ratio);
        ASSERT_EQ(places.size(), schedule.whole_tiles);
      }
    }
  }
}

TEST(Schedule, HilbertOrderStepsToANeighbour) {
  const Schedule schedule =
      order_tiles(normalise(test::Form{}.tight(8, 24, 1), 16), 1, 1, 132, Triangle::none, {8, true});
  for (unsigned tile = 1; tile < schedule.whole_tiles; ++tile) {
    const TilePlace from = schedule.place(tile - 1);
    const TilePlace to = schedule.place(tile);
    ASSERT_EQ(std::abs(int(from.row - to.row)) + std::abs(int(from.column - to.column)), 1) << tile;
  }
}

}  // namespace
}  // namespace gemmsmith::detail::cuda
