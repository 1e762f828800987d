#include "cuda/runtime/counter_pool.hpp"

namespace gemmsmith::detail::cuda {

void CounterPool::prepare() {
  std::call_once(prepared_, [&] {
    const BesideCapture beside_capture;
    void* memory = nullptr;
    driver().allocate(&memory, slice_count * slice_bytes);
    // A stream of our own: the default one may not be touched while another is being captured.
    Handle stream = nullptr;
    driver().create_stream(&stream, non_blocking_stream);
    driver().fill_words(memory, 0, slice_count * slice_words, stream);
    driver().synchronize_stream(stream);
    driver().destroy_stream(stream);
    for (std::size_t index = 0; index < slice_count; ++index) {
      slices_.push_back({this, static_cast<unsigned*>(memory) + index * slice_words});
    }
    for (Slice& slice : slices_) unused_.push_back(&slice);
  });
}

CounterPool::Slice* CounterPool::take() {
  if (unused_.empty()) return nullptr;
  Slice* slice = unused_.back();
  unused_.pop_back();
  return slice;
}

CounterPool::Slice* CounterPool::slice_for_graph(Handle graph, const Capture& capture) {
  std::unique_lock lock(mutex_);
  if (last_captured_ != nullptr && capture == last_capture_) return last_captured_;
  Slice* slice = last_captured_ = take();
  last_capture_ = capture;
  lock.unlock();
  if (slice == nullptr) return nullptr;
  const auto give_back = [](void* pointer) {
    auto* returned = static_cast<Slice*>(pointer);
    const std::scoped_lock held(returned->pool->mutex_);
    returned->pool->unused_.push_back(returned);
  };
  constexpr unsigned no_destructor_sync = 1;
  constexpr unsigned move_reference = 1;
  Handle owner = nullptr;
  driver().create_user_object(&owner, slice, give_back, 1, no_destructor_sync);
  driver().attach_user_object(graph, owner, 1, move_reference);
  return slice;
}

CounterPool::Slice* CounterPool::slice_for_stream(Handle stream) {
  unsigned long long identity = 0;  // Unlike the handle, never reused, and distinct for each thread's own stream.
  driver().stream_id(stream, &identity);
  const std::scoped_lock lock(mutex_);
  if (const auto found = by_stream_.find(identity); found != by_stream_.end()) return found->second;
  // Nothing tells us that a stream is gone, so streams may keep only half of the pool.
  Slice* slice = by_stream_.size() < slice_count / 2 ? take() : nullptr;
  if (slice != nullptr) by_stream_.emplace(identity, slice);
  return slice;
}

unsigned* CounterPool::acquire(Handle stream, void* spare) {
  int is_capturing = 0;
  Handle graph = nullptr;
  std::uint64_t capture = 0;
  driver().capture_state(stream, &is_capturing, &capture, &graph, nullptr, nullptr);
  const Slice* slice = is_capturing != 0 ? slice_for_graph(graph, {capture, stream}) : slice_for_stream(stream);
  if (slice != nullptr) return slice->words;
  if (spare != nullptr) driver().fill_words(spare, 0, slice_words, stream);
  return static_cast<unsigned*>(spare);
}

}  // namespace gemmsmith::detail::cuda
