// What a Device handle points to.
#pragma once

#include <memory>
#include <utility>

#include "backend/backend.hpp"
#include "gemmsmith/device.hpp"
#include "plan/planner.hpp"

namespace gemmsmith::detail {

struct DeviceState {
  std::unique_ptr<const Backend> backend;
  Planner planner;

  explicit DeviceState(std::unique_ptr<const Backend> opened) : backend(std::move(opened)), planner(*backend) {}
};

/// The library's own way into the public handles.
struct Access {
  static Device make_device(std::unique_ptr<const Backend> backend) {
    return Device(std::make_shared<DeviceState>(std::move(backend)));
  }
  static const Backend& backend(const Device& device) { return *device.state_->backend; }
  static Planner& planner(const Device& device) { return device.state_->planner; }
};

}  // namespace gemmsmith::detail
