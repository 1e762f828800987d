#include "oracle/device_fixture.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <utility>

#include "gemmsmith/weights.hpp"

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

Memory place(const Buffer& buffer, const HostOperand& operand, std::size_t set) {
  const std::size_t array = padded(operand.storage().size()) + operand.first_entry() * sizeof(void*);
  return buffer.memory(set * set_bytes(operand) + (operand.layout().pointer_array ? array : operand.origin()));
}

TableData data_of(const Buffer& buffer, const HostTable& table, std::size_t set) {
  return table.table.on_host ? TableData(table.over({0, 0, 0})) : place(buffer, table.values, set);
}

Buffer upload_b(const Device& device, const Problem& problem, const HostOperand& b, std::size_t sets) {
  if (problem.b.packing == 0) return upload(device, b, sets);
  Batch batch = problem.batch;
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (problem.b.batch_strides[index] == 0) batch.extents[index] = std::min<std::int64_t>(batch[index], 1);
  }
  const Buffer plain = upload(device, b, 1);
  const std::size_t bytes = padded(storage_bytes(problem.b, problem.k, problem.n, batch));
  Buffer packed(device, sets * bytes);
  packed.write(std::vector(packed.bytes(), HostOperand::guard));
  for (std::size_t set = 0; set < sets; ++set) {
    repack(device, {place(plain, b, 0), problem.k, problem.n, b.layout(), batch},
           {packed.memory(set * bytes), problem.k, problem.n, problem.b, batch});
  }
  device.synchronize();
  return packed;
}

}  // namespace

DeviceFixture::DeviceFixture(const Device& device, Inputs inputs, std::size_t sets)
    : device_(device),
      inputs_(std::move(inputs)),
      reference_(inputs_),
      sets_(sets),
      a_(upload(device, inputs_.a, sets)),
      b_(upload_b(device, inputs_.problem, inputs_.b, sets)),
      c_(upload(device, inputs_.c, inputs_.problem.c ? sets : 0)),
      d_(upload(device, inputs_.d, sets)),
      post_op_inputs_(sets),
      workspace_(device, 0) {
  for (const HostOutput& output : inputs_.outputs) outputs_.push_back(upload(device, output.values, sets));
  for (const HostTable& table : inputs_.tables) {
    tables_.push_back(upload(device, table.values, sets));
    for (std::size_t set = 0; set < sets && table.slot == nullptr; ++set) {
      post_op_inputs_[set].push_back(data_of(tables_.back(), table, set));
    }
  }
  for (const HostArray& array : inputs_.arrays) {
    const bool is_b = array.slot == &GateOperands::b;
    arrays_.push_back(is_b ? upload_b(device, inputs_.problem, array.values, sets)
                           : upload(device, array.values, sets));
  }
  for (std::size_t set = 0; set < sets; ++set) slots_.push_back(slots_of(set));
}

void DeviceFixture::reserve_workspace(std::size_t bytes) {
  if (bytes <= workspace_.bytes()) return;
  workspace_ = Buffer(device_, bytes);
  workspace_.write(std::vector(bytes, HostOperand::guard));
}

Slots DeviceFixture::slots_of(std::size_t set) const {
  const auto place_b = [&](const Buffer& buffer, const HostOperand& b) {
    return inputs_.problem.b.packing == 0 ? place(buffer, b, set) : buffer.memory(buffer.bytes() / sets_ * set);
  };
  Slots slots{{.a = place(a_, inputs_.a, set),
               .b = place_b(b_, inputs_.b),
               .c = inputs_.problem.c ? place(c_, inputs_.c, set) : Memory(),
               .d = place(d_, inputs_.d, set),
               .alpha = inputs_.alpha,
               .beta = inputs_.beta,
               .post_op_inputs = post_op_inputs_[set]},
              {.b = place_b(b_, inputs_.b)}};
  slots.Operands::b.offset += static_cast<std::size_t>(inputs_.bytes_to_values());
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    const HostTable& table = inputs_.tables[index];
    if (table.slot != nullptr) slots.*table.slot = data_of(tables_[index], table, set);
  }
  for (std::size_t index = 0; index < outputs_.size(); ++index)
    slots.*inputs_.outputs[index].slot = place(outputs_[index], inputs_.outputs[index].values, set);
  for (std::size_t index = 0; index < arrays_.size(); ++index) {
    const auto& [slot, values] = inputs_.arrays[index];
    slots.*slot = slot == &GateOperands::b ? place_b(arrays_[index], values) : place(arrays_[index], values, set);
  }
  return slots;
}

Operands DeviceFixture::operands(std::size_t set) const {
  Operands operands = static_cast<const Operands&>(slots_[set]);
  operands.workspace = workspace_;
  operands.gate = &slots_[set];
  return operands;
}

HostOperand DeviceFixture::read_output(std::size_t index) const {
  HostOperand output = inputs_.outputs[index].values;
  outputs_[index].read(output.storage());
  return output;
}

Verdict DeviceFixture::judge(const HostOperand& d) const {
  const auto scale =
      std::ranges::find(inputs_.outputs, static_cast<Memory Slots::*>(&Operands::output_scale), &HostOutput::slot);
  if (scale == inputs_.outputs.end()) return reference_.judge(d);
  return reference_.judge(d, read_output(static_cast<std::size_t>(scale - inputs_.outputs.begin())));
}

void DeviceFixture::restore_d() { d_.write(inputs_.d.storage()); }

HostOperand DeviceFixture::read_d() const {
  HostOperand d = inputs_.d;
  d_.read(d.storage());
  return d;
}

Verdict DeviceFixture::check(const Plan& plan) {
  reserve_workspace(plan.workspace_bytes());
  restore_d();
  plan.run(operands());
  Verdict verdict = judge(read_d());
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    const HostOperand output = read_output(index);
    outputs_[index].write(inputs_.outputs[index].values.storage());
    if (verdict.is_right()) verdict.fault = reference_.judge_output(index, output).fault;
  }
  return verdict;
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
