#include "cpu/routing.hpp"

#include <algorithm>
#include <numeric>

#include "cpu/cpu_kernel.hpp"
#include "cpu/runtime/openmp.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "gemmsmith/settings.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// A counting sort, which keeps the order of the tokens.
class Router final : public Kernel {
 public:
  explicit Router(const Routing& routing) : routing_(routing) {}

  void run(const Geometry& /*geometry*/, const Arguments& /*arguments*/) const override {
    const auto array = [](Memory memory) { return reinterpret_cast<std::int32_t*>(address(memory)); };
    const Routes& routes = routing_.routes;
    std::int32_t* const ends = array(routes.group_ends);
    std::fill_n(ends, routing_.experts, 0);
    const std::int64_t rows = routing_.choices.rows * routing_.choices.columns;
    if (rows == 0) return;
    for_each_choice([&](std::int32_t /*token*/, std::int32_t /*choice*/, std::int64_t expert) { ++ends[expert]; });
    // Each entry now says where its expert's next row goes, which at last is where its rows end.
    std::exclusive_scan(ends, ends + routing_.experts, ends, 0);
    for (const Memory& memory : {routes.row_tokens, routes.choice_rows, routes.row_choices}) {
      if (memory.base != nullptr) std::fill_n(array(memory), rows, -1);
    }
    for_each_choice([&](std::int32_t token, std::int32_t choice, std::int64_t expert) {
      const std::int32_t row = ends[expert]++;
      array(routes.row_tokens)[row] = token;
      array(routes.choice_rows)[choice] = row;
      if (routes.row_choices.base != nullptr) array(routes.row_choices)[row] = choice;
    });
  }

 private:
  /// Only those that name an expert.
  template <class Visit>
  void for_each_choice(Visit visit) const {
    const ConstView& view = routing_.choices;
    const ConstMatrix choices(address(view.data), view.layout);
    for (std::int32_t token = 0, choice = 0; token < view.rows; ++token) {
      for (std::int64_t column = 0; column < view.columns; ++column, ++choice) {
        const std::byte* const place = choices.at(token, column);
        const std::int64_t expert =
            choices.type == DType::s32 ? index_at(place, 0) : *reinterpret_cast<const std::int64_t*>(place);
        if (expert >= 0 && expert < routing_.experts) visit(token, choice, expert);
      }
    }
  }

  Routing routing_;
};

template <class Real>
class Combiner final : public Kernel {
 public:
  Combiner(const Combination& combination, const ElementwiseKernels& elementwise)
      : job_(combination), elementwise_(elementwise) {}

  void run(const Geometry& /*geometry*/, const Arguments& /*arguments*/) const override {
    const std::int64_t rows = job_.to.rows;
    const double elements = static_cast<double>(rows * job_.to.columns) * static_cast<double>(job_.indices.columns + 1);
    const int threads = threads_for(elements * sizeof(Real) / memory_bytes_per_cycle, rows, num_threads());
    if (threads > 1) look_for_openmp();
    parallel_for(threads, threads, [&](std::int64_t job, std::byte* /*scratch*/) {
      for (std::int64_t row = cut(rows, 1, threads, job); row < cut(rows, 1, threads, job + 1); ++row)
        for_each_piece({row, 0, job_.to.columns}, [&](const Run& piece, std::int64_t /*done*/) { add_up(piece); });
    });
  }

 private:
  static ConstMatrix matrix_in(const ConstView& view) { return {address(view.data), view.layout}; }

  void add_up(const Run& piece) const {
    Piece<Real> totals{};
    Piece<Real> terms;
    for (std::int64_t column = 0; column < job_.indices.columns; ++column) {
      const std::int64_t source = index_at(matrix_in(job_.indices).at(piece.row, column), 0);
      if (source < 0 || source >= job_.from.rows) continue;
      Real weight = 1;
      if (job_.weights)
        read_run(elementwise_, matrix_in(*job_.weights), {piece.row, column, 1}, format_of<Real>, &weight);
      read_run(elementwise_, matrix_in(job_.from), {source, piece.column, piece.count}, format_of<Real>, terms.data());
      std::transform(totals.begin(), totals.begin() + piece.count, terms.begin(), totals.begin(),
                     [=](Real total, Real term) { return total + weight * term; });
    }
    write_run(elementwise_, {address(job_.to.data), job_.to.layout}, piece, format_of<Real>, totals.data());
  }

  Combination job_;
  const ElementwiseKernels& elementwise_;
};

}  // namespace

std::unique_ptr<Kernel> make_router(const Routing& routing) { return std::make_unique<Router>(routing); }

std::unique_ptr<Kernel> make_combiner(const Combination& combination, const ElementwiseKernels& elementwise) {
  if (combination.needs_f64()) return std::make_unique<Combiner<double>>(combination, elementwise);
  return std::make_unique<Combiner<float>>(combination, elementwise);
}

}  // namespace gemmsmith::detail::cpu
