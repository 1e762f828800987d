// What a call's plans depend on: all about its arguments but the addresses of its tensors.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "python/native/array.hpp"

namespace gemmsmith::python {

/// A tensor that a recorded function was given, or has made. The object is borrowed.
struct Slot {
  PyObject* object;
  std::byte* address;
};

/// Numbers and strings count by value, tuples and lists by their items, tensors by their type, device, layout and
/// alignment and by which of them are one object or start at one address, and anything else by identity. It is built on
/// every call, so it stays off the heap.
class Signature {  // NOLINT(*-member-init): only the counted entries are read.
 public:
  static constexpr std::size_t max_tensors = 16;

  /// `kept`, if given, receives the objects that count by identity. They must outlive any copy of words().
  explicit Signature(std::vector<nb::object>* kept = nullptr) : kept_(kept) {}

  void add(nb::handle value);

  /// False if it is too long, or if a tensor is empty or not dense. Such calls are not replayed.
  [[nodiscard]] bool is_complete() const { return is_complete_ && tensor_count_ != 0; }
  [[nodiscard]] std::span<const std::int64_t> words() const { return {words_.data(), word_count_}; }
  [[nodiscard]] std::span<const Slot> tensors() const { return {tensors_.data(), tensor_count_}; }
  [[nodiscard]] std::size_t hash() const;

  // Of the first tensor.
  [[nodiscard]] int device() const { return device_.device_type == kDLCUDA ? device_.device_id : on_cpu; }
  [[nodiscard]] bool is_f32() const { return is_f32_; }
  [[nodiscard]] void* stream() const { return current_stream(*api_, device_); }

 private:
  enum class Kind : std::uint8_t { object, integer, real, complex, tuple, tensor };

  void add_word(std::int64_t word);
  void add_kind(Kind kind) { add_word(static_cast<std::int64_t>(kind)); }
  void add_identity(nb::handle object);
  void add_tensor(nb::handle object, const DLPackExchangeAPI& api);

  std::array<std::int64_t, 384> words_;
  std::array<Slot, max_tensors> tensors_;
  std::size_t word_count_ = 0;
  std::size_t tensor_count_ = 0;
  bool is_complete_ = true;
  bool is_f32_ = false;
  DLDevice device_{kDLCPU, 0};
  const DLPackExchangeAPI* api_ = nullptr;
  std::vector<nb::object>* kept_;
};

}  // namespace gemmsmith::python
