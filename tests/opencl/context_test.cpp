// The caller's own contexts, queues, buffers and events, and what happens when the driver says no.
#include <thread>

#include "oracle/device_fixture.hpp"
#include "tests/harness/opencl.hpp"
#include "tests/harness/tuning.hpp"

namespace gemmsmith::test {
namespace {

using namespace detail::opencl;
using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

constexpr std::int64_t side = 24;
constexpr std::size_t matrix_bytes = side * side * sizeof(float);

template <class Signature>
Signature* function(const char* name) {
  return runtime().library.require<Signature>(name);
}

/// A context of the caller's, with a buffer of ones that has room for A, B and D.
struct Caller {
  Handle id = device_at(0);
  Owned context = runtime().context(nullptr, 1, &id, nullptr, nullptr);
  Owned queue = runtime().queue(context.get(), id, 0);
  Owned buffer = runtime().buffer(context.get(), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, 4 * matrix_bytes,
                                  std::vector<float>(4 * side * side, 1).data());

  [[nodiscard]] Device device() const { return Device::from_opencl_context(context.get(), id); }
  [[nodiscard]] Operands operands() const {
    return {.a = {buffer.get(), 4}, .b = {buffer.get(), 8}, .d = {buffer.get(), 3 * matrix_bytes}};
  }
  [[nodiscard]] std::vector<float> d() const {
    std::vector<float> values(side * side);
    runtime().read(queue.get(), buffer.get(), 1, 3 * matrix_bytes, matrix_bytes, values.data(), 0, nullptr, nullptr);
    return values;
  }
  [[nodiscard]] unsigned references() const {
    return ask<unsigned>(Entry<decltype(clGetContextInfo)>(runtime().library, "clGetContextInfo"), context.get(),
                         CL_CONTEXT_REFERENCE_COUNT);
  }
};

class OpenclContext : public OnOpencl {
 protected:
  const Problem problem = Form{}.tight(side, side, side);
};

TEST_F(OpenclContext, AHundredContextsComeAndGoAndShareOneBinary) {
  const TuningScope scope;
  const std::string old_folder = cache_dir();
  set_cache_dir(scope.file("kernels"));
  set_verbose(1);
  for (int round = 0; round < 100; ++round) {
    const Caller caller;
    const unsigned before = caller.references();
    matmul(caller.device(), problem, caller.operands(), caller.queue.get());
    ASSERT_THAT(caller.d(), Each(side));
    // A driver may let go of a finished command a moment later.
    for (int wait = 0; wait < 1000 && caller.references() != before; ++wait)
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    ASSERT_EQ(caller.references(), before);
  }
  EXPECT_EQ(scope.log().find("compiled in"), scope.log().rfind("compiled in"));
  const std::size_t length = scope.log().size();
  const Plan upgraded(disguised([](Hardware& hardware) { hardware.driver += " and a newer one"; }), problem);
  EXPECT_THAT(scope.log().substr(length), HasSubstr("compiled in"));
  set_cache_dir(old_folder);
}

TEST_F(OpenclContext, EventsOrderRunsInAQueueThatIsOutOfOrder) {
  const Caller caller;
  const Owned queue = runtime().queue(caller.context.get(), caller.id, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  const Plan plan(caller.device(), problem);
  Operands operands = caller.operands();
  operands.beta = 1;
  int code = 0;
  std::vector<Handle> events{function<Handle(Handle, int*)>("clCreateUserEvent")(caller.context.get(), &code)};
  for (int run = 0; run < 5; ++run) {
    Handle done = nullptr;
    Stream stream(queue.get());
    stream.wait_for = {&events.back(), 1};
    stream.completion = &done;
    plan.run(operands, stream);
    events.push_back(done);
  }
  const auto status = [&] {
    return ask<int>(Entry<decltype(clGetEventInfo)>(runtime().library, "clGetEventInfo"), events.back(),
                    CL_EVENT_COMMAND_EXECUTION_STATUS);
  };
  EXPECT_GT(status(), 0);
  function<int(Handle, int)>("clSetUserEventStatus")(events.front(), 0);
  function<int(unsigned, const Handle*)>("clWaitForEvents")(1, &events.back());
  EXPECT_THAT(caller.d(), Each(1 + 5 * side));
  for (Handle event : events) function<int(Handle)>("clReleaseEvent")(event);
}

TEST_F(OpenclContext, ThreadsShareAPlan) {
  const Plan plan(device(), problem);
  std::vector<std::jthread> threads(4);
  for (std::size_t seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::jthread([&, seed] {
      oracle::DeviceFixture fixture(device(), oracle::Inputs(problem, 1.0, 0.0, oracle::Data::random, seed));
      for (int run = 0; run < 50; ++run) ASSERT_EQ(fixture.check(plan).fault, "");
    });
  }
}

TEST_F(OpenclContext, BuffersThatCannotHoldTheOperandAreRefused) {
  const Caller caller;
  const Plan plan(caller.device(), problem);
  const auto refusal = [&](Memory d) {
    Operands operands = caller.operands();
    operands.d = d;
    return refusal_of([&] { plan.run(operands, caller.queue.get()); });
  };
  const std::array<std::size_t, 2> region{0, 2 * matrix_bytes};
  int code = 0;
  const Owned part = runtime().buffer.own(function<Handle(Handle, std::uint64_t, unsigned, const void*, int*)>(
      "clCreateSubBuffer")(caller.buffer.get(), 0, CL_BUFFER_CREATE_TYPE_REGION, region.data(), &code));
  EXPECT_THAT(refusal({part.get(), 64}), HasSubstr("D overlaps A"));
  EXPECT_THAT(refusal({caller.buffer.get(), 3 * matrix_bytes + 4}), HasSubstr("but its buffer has 9216 bytes"));
  EXPECT_THAT(refusal({caller.buffer.get(), 2 * matrix_bytes + 2}), HasSubstr("aligned to 4 bytes"));
  EXPECT_THAT(refusal(Buffer(device(), matrix_bytes).memory()), HasSubstr("another OpenCL context"));
  EXPECT_THAT(caller.d(), Each(1));
}

TEST_F(OpenclContext, WhatTheDeviceCannotDoIsRefusedByName) {
  const Device single = disguised([](Hardware& hardware) { hardware.has_f64 = false; });
  EXPECT_THAT(refusal_of([&] { Plan(single, Form{.a = DType::f64}.tight(4, 4, 4)); }, Status::unsupported),
              HasSubstr("the device has no f64"));
  EXPECT_EQ(oracle::DeviceFixture(single, oracle::Inputs(problem)).check(Plan(single, problem)).fault, "");
  Problem pointers = problem;
  pointers.a.pointer_array = true;
  EXPECT_THAT(refusal_of([&] { Plan(device(), pointers); }, Status::unsupported), HasSubstr("no arrays of pointers"));
}

TEST_F(OpenclContext, FailuresQuoteTheDriverAndLeakNothing) {
  const TuningScope scope;
  const Caller caller;
  const unsigned before = caller.references();
  {
    Hardware hardware = query_hardware(caller.id);
    hardware.preamble = "#error a planted fault\n";
    const Device broken = detail::Access::make_device(make_backend(caller.context.get(), caller.id, hardware));
    const std::string kernel = explain(broken, problem).kernel;
    EXPECT_THAT(refusal_of([&] { Plan(broken, problem, {.kernel = kernel}); }, Status::device_error),
                AllOf(HasSubstr("CL_BUILD_PROGRAM_FAILURE"), HasSubstr("a planted fault")));
    // Some drivers allocate only when a buffer is first used.
    EXPECT_THAT(refusal_of([&] { Buffer(broken, std::size_t{1} << 46U).write(std::vector<std::byte>(4)); },
                           Status::out_of_memory),
                HasSubstr("failed with CL_"));
  }
  EXPECT_EQ(caller.references(), before);
}

}  // namespace
}  // namespace gemmsmith::test
