// Pullback's public C++ API.
#pragma once

#include "pullback/base/parallel.h"
#include "pullback/core/generator.h"
#include "pullback/core/tensor.h"
#include "pullback/core/thread_state.h"
#include "pullback/io/file.h"
#include "pullback/io/safetensors.h"
#include "pullback/nn/clip_grad.h"
#include "pullback/nn/init.h"
#include "pullback/nn/layers.h"
#include "pullback/nn/sequential.h"
#include "pullback/ops/ops.h"
#include "pullback/optim/adamw.h"
#include "pullback/optim/sgd.h"

namespace pb = pullback;
