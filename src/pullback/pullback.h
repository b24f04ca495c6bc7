// Pullback's public C++ API.
#pragma once

#include "pullback/base/parallel.h"
#include "pullback/core/generator.h"
#include "pullback/core/tensor.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/ops.h"

namespace pb = pullback;
