#include "oracle/host_operand.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>
#include <utility>

namespace gemmsmith::oracle {
namespace {

constexpr std::int64_t guard_bytes = 512;

/// Calls `visitor` with the size as a constant, which makes copies and comparisons single instructions.
template <std::size_t Size = 1, class Visitor>
void with_constant_size(std::int64_t size, Visitor visitor) {
  if (size == Size) {
    visitor(std::integral_constant<std::size_t, Size>{});
  } else if constexpr (Size < 2 * sizeof(Value)) {
    with_constant_size<2 * Size>(size, visitor);
  }
}

/// Stores an element of `nibbles` at a position that counts nibbles.
template <class Size>
void put(std::byte* storage, std::int64_t position, const std::byte* element, Size nibbles) {
  if (nibbles == 1) {
    const std::int64_t shift = position % 2 * 4;
    std::byte& pair = storage[position / 2];
    pair = (pair & (std::byte{0xF0} >> shift)) | (*element & std::byte{0x0F}) << shift;
  } else {
    std::memcpy(storage + position / 2, element, static_cast<std::size_t>(nibbles / 2));
  }
}

}  // namespace

HostOperand::HostOperand(const Layout& layout, std::int64_t rows, std::int64_t columns, const Batch& batch)
    : layout_(layout), rows_(rows), columns_(columns), batch_(batch), element_nibbles_(bits_of(layout.type) / 4) {
  std::int64_t before = 0;
  std::int64_t after = (element_nibbles_ + 1) / 2;
  const auto add_dimension = [&](std::int64_t extent, std::int64_t stride) {
    (stride < 0 ? before : after) +=
        (std::max<std::int64_t>(extent - 1, 0) * std::abs(stride) * element_nibbles_ + 1) / 2;
  };
  add_dimension(rows, layout.row_stride);
  add_dimension(columns, layout.column_stride);
  if (layout.pointer_array) {
    entries_ = 1;
    for (std::size_t index = 0; index < max_batch_rank; ++index) {
      const std::int64_t reach = std::max<std::int64_t>(batch[index] - 1, 0) * layout.batch_strides[index];
      entries_ += std::abs(reach);
      first_entry_ -= std::min<std::int64_t>(reach, 0);
    }
    matrix_bytes_ = ((before + after) / guard_bytes + 2) * guard_bytes;
    after += (entries_ - 1) * matrix_bytes_;
  } else {
    for (std::size_t index = 0; index < max_batch_rank; ++index)
      add_dimension(batch[index], layout.batch_strides[index]);
  }
  origin_ = static_cast<std::size_t>((before / guard_bytes + 2) * guard_bytes + layout.alignment);
  storage_.assign(origin_ + static_cast<std::size_t>(after + guard_bytes), guard);
}

std::int64_t HostOperand::position_of_entry(std::int64_t entry) const {
  const std::int64_t slot = entry % 2 == 0 ? entries_ - 1 - entry / 2 : entry / 2;
  return 2 * (static_cast<std::int64_t>(origin_) + slot * matrix_bytes_);
}

std::vector<std::size_t> HostOperand::entries() const {
  std::vector<std::size_t> positions;
  positions.reserve(static_cast<std::size_t>(entries_));
  for (std::int64_t entry = 0; entry < entries_; ++entry) {
    positions.push_back(static_cast<std::size_t>(position_of_entry(entry) / 2));
  }
  return positions;
}

std::int64_t HostOperand::position(const Place& place) const {
  std::int64_t offset = 0;
  std::int64_t rest = place.matrix;
  if (rest < batch_[0] && batch_[1] * batch_[2] * batch_[3] == 1)  // Dividing is slow.
    offset = std::exchange(rest, 0) * layout_.batch_strides[0];
  if (batch_.count() == 1) rest = 0;
  for (std::size_t dimension = max_batch_rank; dimension-- > 0 && rest != 0; rest /= batch_[dimension]) {
    offset += rest % batch_[dimension] * layout_.batch_strides[dimension];
  }
  const std::int64_t first = layout_.pointer_array ? position_of_entry(first_entry_ + offset)
                                                   : 2 * static_cast<std::int64_t>(origin_) + offset * element_nibbles_;
  return first + (place.row * layout_.row_stride + place.column * layout_.column_stride) * element_nibbles_;
}

template <class Visitor>
void HostOperand::for_each_position(Visitor visitor) const {
  const bool by_rows = std::abs(layout_.column_stride) <= std::abs(layout_.row_stride);
  const std::int64_t step = (by_rows ? layout_.column_stride : layout_.row_stride) * element_nibbles_;
  const std::int64_t length = by_rows ? columns_ : rows_;
  for (std::int64_t matrix = 0; matrix < batch_.count(); ++matrix) {
    for (std::int64_t line = 0; line < (by_rows ? rows_ : columns_); ++line) {
      const std::int64_t start = position({matrix, by_rows ? line : 0, by_rows ? 0 : line});
      for (std::int64_t index = 0; index < length; ++index) visitor(start + index * step);
    }
  }
}

void HostOperand::fill(Data data, std::uint64_t seed) {
  const Format format = format_of(layout_.type);
  const double range = format.is_integer() || element_nibbles_ == 1 ? std::min(format.largest() + 1, 0x1p18) : 1;
  fill(
      [&](double draw) {
        if (format.least() == 0) draw = std::abs(draw);
        return data == Data::random ? range * draw : std::round(2.5 * draw);
      },
      seed);
}

void HostOperand::fill(const std::function<double(double)>& shape, std::uint64_t seed) {
  // Encoding is slow, so elements are drawn from a palette.
  constexpr unsigned palette_bits = 12;
  std::mt19937_64 engine(seed);
  std::uniform_real_distribution<double> uniform(-1, 1);
  const auto draw = [&] { return shape(uniform(engine)); };
  const auto colours = static_cast<std::uint64_t>(
      std::clamp<std::int64_t>(4 * rows_ * columns_ * batch_.count(), 1, 1U << palette_bits));
  std::vector<std::array<std::byte, sizeof(Value)>> palette(colours);
  for (auto& element : palette) encode(layout_.type, {draw(), draw()}, element.data());
  with_constant_size(element_nibbles_, [&](auto size) {
    for_each_position(
        [state = engine(), colours, from = palette.data(), to = storage_.data(), size](std::int64_t at) mutable {
          state = state * 6364136223846793005U + 1442695040888963407U;
          put(to, at, from[((state >> 32U) * colours) >> 32U].data(), size);
        });
  });
}

Value HostOperand::read(std::int64_t position) const {
  const std::byte* const element = storage_.data() + position / 2;
  const std::byte high = *element >> 4;
  return decode(layout_.type, position % 2 == 0 ? element : &high);
}

Value HostOperand::at(const Place& place) const {
  const Value value = read(position(place));
  return layout_.conjugate ? std::conj(value) : value;
}

void HostOperand::set(const Place& place, Value value) {
  std::array<std::byte, sizeof(Value)> element{};
  encode(layout_.type, layout_.conjugate ? std::conj(value) : value, element.data());
  put(storage_.data(), position(place), element.data(), element_nibbles_);
}

HostOperand::Census HostOperand::census() const {
  std::int64_t like_guards = 0;
  std::vector<std::byte> rest = storage_;
  with_constant_size(element_nibbles_, [&](auto size) {
    std::array<std::byte, (decltype(size)::value + 1) / 2> guards{};
    guards.fill(guard);
    std::int64_t count = 0;
    for_each_position([&count, guards, base = rest.data(), size](std::int64_t at) {
      count += static_cast<int>(std::memcmp(base + at / 2, guards.data(), guards.size()) == 0);
      put(base, at, guards.data(), size);
    });
    like_guards = count;
  });
  const bool is_intact = rest.front() == guard && std::memcmp(rest.data(), rest.data() + 1, rest.size() - 1) == 0;
  return {format_of(layout_.type).kind == Format::Kind::ieee ? like_guards : 0,
          is_intact ? 0 : std::ssize(rest) - std::ranges::count(rest, guard)};
}

double HostOperand::relative_distance(const HostOperand& other) const {
  if (storage_ == other.storage_) return 0;
  // Decoding is slow, and the largest results have 16 bits.
  std::vector<double> halves;
  for (unsigned code = 0; element_nibbles_ == 4 && code <= 0xFFFFU; ++code) {
    halves.push_back(decode(layout_.type, std::as_bytes(std::span(&code, 1)).data()).real());
  }
  const auto value_of = [&](const HostOperand& operand, std::int64_t at) {
    if (halves.empty()) return operand.read(at);
    std::uint16_t code = 0;
    std::memcpy(&code, operand.storage_.data() + at / 2, sizeof code);
    return Value(halves[code]);
  };
  double difference = 0;
  double norm = 0;
  for_each_position([&](std::int64_t at) {
    const Value theirs = value_of(other, at);
    difference += std::norm(value_of(*this, at) - theirs);
    norm += std::norm(theirs);
  });
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

}  // namespace gemmsmith::oracle
