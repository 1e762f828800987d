#include "oracle/rig.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <utility>

namespace gemmsmith::oracle {
namespace {

std::size_t padded(std::size_t bytes) {
  constexpr std::size_t alignment = 256;
  return (bytes / alignment + 1) * alignment;
}

/// One set holds the operand's storage, then its array of pointers if it has one.
std::size_t set_bytes(const HostOperand& operand) {
  const std::size_t array = operand.layout().pointer_array ? padded(operand.entries().size() * sizeof(void*)) : 0;
  return padded(operand.storage().size()) + array;
}

Buffer upload(const Device& device, const HostOperand& operand, std::size_t sets) {
  Buffer buffer(device, sets * set_bytes(operand));
  for (std::size_t set = 0; set < sets; ++set) {
    const std::size_t start = set * set_bytes(operand);
    buffer.write(operand.storage(), start);
    std::vector<const std::byte*> pointers;
    for (const std::size_t position : operand.entries()) {
      const Memory matrix = buffer.memory(start + position);
      pointers.push_back(static_cast<const std::byte*>(matrix.base) + matrix.offset);
    }
    if (!pointers.empty()) buffer.write(std::as_bytes(std::span(pointers)), start + padded(operand.storage().size()));
  }
  return buffer;
}

}  // namespace

Rig::Rig(const Device& device, Inputs inputs, std::size_t sets)
    : device_(device),
      inputs_(std::move(inputs)),
      reference_(inputs_),
      sets_(sets),
      a_(upload(device, inputs_.a, sets)),
      b_(upload(device, inputs_.b, sets)),
      c_(upload(device, inputs_.c, inputs_.problem.c ? sets : 0)),
      d_(upload(device, inputs_.d, sets)),
      workspace_(device, 0) {}

void Rig::reserve_workspace(std::size_t bytes) {
  if (bytes <= workspace_.bytes()) return;
  workspace_ = Buffer(device_, bytes);
  workspace_.write(std::vector(bytes, HostOperand::guard));
}

Operands Rig::operands(std::size_t set) const {
  const auto place = [&](const Buffer& buffer, const HostOperand& operand) {
    const std::size_t array = padded(operand.storage().size()) + operand.first_entry() * sizeof(void*);
    return buffer.memory(set * set_bytes(operand) + (operand.layout().pointer_array ? array : operand.origin()));
  };
  return {.a = place(a_, inputs_.a),
          .b = place(b_, inputs_.b),
          .c = inputs_.problem.c ? place(c_, inputs_.c) : Memory(),
          .d = place(d_, inputs_.d),
          .alpha = inputs_.alpha,
          .beta = inputs_.beta,
          .workspace = workspace_};
}

void Rig::restore_d() { d_.write(inputs_.d.storage()); }

HostOperand Rig::read_d() const {
  HostOperand d = inputs_.d;
  d_.read(d.storage());
  return d;
}

Verdict Rig::check(const Plan& plan) {
  reserve_workspace(plan.workspace_bytes());
  restore_d();
  plan.run(operands());
  return judge(read_d());
}

std::vector<Plan> plan_each(const Device& device, const Problem& problem,
                            std::span<const Explanation::Candidate> candidates, const Limits& limits) {
  std::vector<std::optional<Plan>> built(candidates.size());
  std::atomic<std::size_t> next = 0;
  const auto build = [&] {
    for (std::size_t index = next++; index < candidates.size(); index = next++) {
      built[index].emplace(device, problem, PlanOptions{.limits = limits, .kernel = candidates[index].kernel});
    }
  };
  const std::size_t threads = device.kind() == Device::Kind::cpu ? 1 : std::thread::hardware_concurrency();
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min(threads, candidates.size()))
    others.push_back(std::async(std::launch::async, build));
  build();
  for (auto& other : others) other.get();
  std::vector<Plan> plans;
  plans.reserve(built.size());
  for (auto& plan : built) {
    if (plan) plans.push_back(std::move(*plan));
  }
  return plans;
}

}  // namespace gemmsmith::oracle
