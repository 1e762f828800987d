// The whole C++ interface.
#pragma once

#include "gemmsmith/cpu.hpp"
#include "gemmsmith/device.hpp"
#include "gemmsmith/epilogue.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/layout.hpp"
#include "gemmsmith/matmul.hpp"
#include "gemmsmith/plan.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/routing.hpp"
#include "gemmsmith/settings.hpp"
#include "gemmsmith/table.hpp"
#include "gemmsmith/tuning.hpp"
#include "gemmsmith/weights.hpp"
