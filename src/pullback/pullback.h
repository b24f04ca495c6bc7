// Pullback's public C++ API.
#pragma once

#include "pullback/autograd/anomaly.h"
#include "pullback/autograd/checkpoint.h"
#include "pullback/autograd/custom_function.h"
#include "pullback/autograd/draw.h"
#include "pullback/autograd/engine.h"
#include "pullback/autograd/forward_mode.h"
#include "pullback/autograd/history.h"
#include "pullback/autograd/hooks.h"
#include "pullback/base/parallel.h"
#include "pullback/core/generator.h"
#include "pullback/core/layers.h"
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
#include "pullback/sparse/coo.h"
#include "pullback/transforms/jacobian.h"

namespace pb = pullback;
