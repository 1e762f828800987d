// The whole C++ interface.
#pragma once

#include "gemmsmith/device.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/matmul.hpp"
#include "gemmsmith/plan.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/settings.hpp"
