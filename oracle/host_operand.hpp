// An operand in host memory, with guard bytes around and between its elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <span>
#include <vector>

#include "gemmsmith/problem.hpp"
#include "oracle/numbers.hpp"

namespace gemmsmith::oracle {

enum class Data : std::uint8_t {
  /// Uniform in (-1, 1), using all the bits of the type. FP4 and integers fill their range, up to 2^18.
  random,
  small_integers,  ///< From -2 to 2, so that every sum is exact.
};

struct Place {
  std::int64_t matrix;
  std::int64_t row;
  std::int64_t column;
};

class HostOperand {
 public:
  /// Repeated, it is a NaN in every common floating-point format, so a stray read spoils the result.
  static constexpr std::byte guard{0xFF};

  /// All guards. In storage that is aligned to 256 bytes, the first element has the layout's alignment and no more.
  HostOperand(const Layout& layout, std::int64_t rows, std::int64_t columns, const Batch& batch);

  void fill(Data data, std::uint64_t seed);
  /// With `shape` of numbers that are uniform in (-1, 1).
  void fill(const std::function<double(double)>& shape, std::uint64_t seed);

  /// Conjugated if the layout says so.
  [[nodiscard]] Value at(const Place& place) const;
  void set(const Place& place, Value value);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t columns() const { return columns_; }
  [[nodiscard]] std::span<std::byte> storage() { return storage_; }
  [[nodiscard]] std::span<const std::byte> storage() const { return storage_; }
  /// The position of the first element in storage().
  [[nodiscard]] std::size_t origin() const { return origin_; }

  /// For an array of pointers: where in storage() each of its entries points. The matrices lie out of order.
  [[nodiscard]] std::vector<std::size_t> entries() const;
  /// The entry of the first matrix, which negative strides put after others.
  [[nodiscard]] std::size_t first_entry() const { return static_cast<std::size_t>(first_entry_); }

  struct Census {
    std::int64_t elements_like_guards;  ///< Zero for a type in which a guard is an ordinary result.
    std::int64_t changed_guard_bytes;
  };
  /// For an operand that does not overlap itself.
  [[nodiscard]] Census census() const;

  /// The norm of the difference from an operand of the same layout, over the norm of that operand.
  [[nodiscard]] double relative_distance(const HostOperand& other) const;

 private:
  // Positions count nibbles.
  [[nodiscard]] Value read(std::int64_t position) const;
  [[nodiscard]] std::int64_t position_of_entry(std::int64_t entry) const;
  [[nodiscard]] std::int64_t position(const Place& place) const;
  template <class Visitor>
  void for_each_position(Visitor visitor) const;

  Layout layout_;
  std::int64_t rows_;
  std::int64_t columns_;
  Batch batch_;
  std::int64_t element_nibbles_;
  std::size_t origin_ = 0;
  std::int64_t entries_ = 0;
  std::int64_t first_entry_ = 0;
  std::int64_t matrix_bytes_ = 0;  ///< From one matrix of an array of pointers to the next in storage.
  std::vector<std::byte> storage_;
};

}  // namespace gemmsmith::oracle
