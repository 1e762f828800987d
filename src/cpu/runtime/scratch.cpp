#include "cpu/runtime/scratch.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdint>

#include "support/fail.hpp"

namespace gemmsmith::detail::cpu {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20U;

thread_local std::byte* own_scratch = nullptr;

void unmap(void* memory) {
  munmap(memory, scratch_bytes);
  own_scratch = nullptr;
}

/// A key's destructor runs after those of thread_local objects, which may still multiply.
pthread_key_t make_key() {
  pthread_key_t key{};
  if (pthread_key_create(&key, unmap) != 0) fail(Status::out_of_memory, "the process has no thread-specific key left");
  return key;
}

/// Aligned to a huge page. One of those holds a packed block without TLB misses, and spreads it evenly over the sets
/// of a physically indexed cache.
std::byte* map() {
  void* mapping = mmap(nullptr, scratch_bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    fail(Status::out_of_memory, "matmul: no memory for ", scratch_bytes, " bytes of CPU scratch");
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(mapping) % huge_page;
  std::byte* aligned = static_cast<std::byte*>(mapping) + lead;
  if (lead != 0) munmap(mapping, lead);
  munmap(aligned + scratch_bytes, huge_page - lead);
  madvise(aligned, scratch_bytes, MADV_HUGEPAGE);
  return aligned;
}

}  // namespace

std::byte* thread_scratch() {
  if (own_scratch == nullptr) {
    static const pthread_key_t key = make_key();
    own_scratch = map();
    pthread_setspecific(key, own_scratch);
  }
  return own_scratch;
}

void release_thread_scratch() {
  if (own_scratch != nullptr) madvise(own_scratch, scratch_bytes, MADV_DONTNEED);
}

}  // namespace gemmsmith::detail::cpu
