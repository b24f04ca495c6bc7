"""One object of each kind that programs pickle. `version-1/objects.*` are what release 0.1.0 wrote for `objects()`."""

import functools

import pullback
from pullback import distributions, nn, optim
from pullback.distributed import ReduceOp
from pullback.distributed.tensor import Partial, Replicate, Shard
from pullback.utils import data


def doubling_layer():
    layer = nn.Linear(2, 2, bias=False)
    layer.weight.data = 2 * pullback.eye(2)
    return layer


def objects():
    tagged = nn.Parameter(pullback.ones(2))
    tagged.note = "kept"
    trained = doubling_layer()
    optimizer = optim.AdamW(trained.parameters(), lr=0.5, weight_decay=0)
    scheduler = optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)
    trained.weight.grad = pullback.ones(2, 2)
    optimizer.step()
    scheduler.step()
    hooked, compiled_in_place = doubling_layer(), doubling_layer()
    hooked._register_load_state_dict_pre_hook(slice)
    compiled_in_place.compile()
    dataset = data.TensorDataset(pullback.arange(4))
    return {
        "tensors": [pullback.arange(6).view(2, 3).t(), pullback.eye(2).to_sparse(), tagged],
        "constants": [pullback.bfloat16, pullback.device("cpu"), pullback.Size([2, 3]), pullback.channels_last],
        "limits": pullback.finfo(pullback.float16),
        "result": pullback.tensor([1, 5, 2]).max(0),
        "generator": pullback.Generator().manual_seed(5),
        "doublers": [
            nn.Sequential(doubling_layer(), nn.ReLU()),
            nn.DataParallel(doubling_layer()),
            nn.utils.weight_norm(doubling_layer()).requires_grad_(False),
            pullback.compile(doubling_layer()),
            pullback.jit.trace(doubling_layer(), pullback.ones(2)),
            compiled_in_place,
            hooked,
        ],
        "containers": [
            nn.ModuleList([nn.LazyLinear(3)]),
            nn.ModuleDict({"layer": nn.TransformerEncoderLayer(2, 1, 2)}),
            nn.ParameterList([tagged]),
            nn.ParameterDict({"tagged": tagged}),
        ],
        "keys": nn.Linear(1, 1).load_state_dict({}, strict=False),
        "packed": nn.utils.rnn.pack_sequence([pullback.ones(2), pullback.zeros(1)]),
        "training": (trained, optimizer, scheduler),
        "scaler": pullback.amp.GradScaler("cpu", init_scale=8),
        "distributions": [distributions.Normal(3.0, 1.0), distributions.LogNormal(0.0, 1.0)],
        "placements": [Shard(1), Replicate(), Partial("max"), ReduceOp.MAX],
        "loader": data.DataLoader(data.Subset(dataset, [3, 1]), batch_size=2),
        "functions": [
            *(pullback.tensor, pullback.as_tensor, pullback.einsum, pullback.from_dlpack, pullback.hann_window),
            *(pullback.dropout, pullback.tanh, pullback.vmap, pullback.autograd.grad, nn.functional.max_pool2d),
            *(pullback.Tensor.to, pullback.Tensor.numpy, nn.Module.state_dict, nn.Module.to, nn.Sequential.forward),
        ],
        "partial": functools.partial(nn.functional.softmax, dim=0),
    }


def derived_distributions():
    """Those whose attributes have changed since they were first stored, and some constraints."""
    d, halves = distributions, pullback.tensor([0.25, 0.75])
    squash = [d.ComposeTransform([d.ExpTransform(cache_size=1), d.AffineTransform(0.0, 2.0, 1)]).inv, d.TanhTransform()]
    made = [
        *(kind(0.2, 2.0) for kind in (d.Gumbel, d.InverseGamma, d.Pareto, d.Weibull, d.Beta)),
        *(kind(2.0) for kind in (d.HalfNormal, d.HalfCauchy)),
        *(kind(pullback.tensor(0.5), halves) for kind in (d.RelaxedBernoulli, d.RelaxedOneHotCategorical)),
        d.MultivariateNormal(halves, halves.diag()),
        d.MixtureSameFamily(d.Categorical(halves), d.Normal(halves, 1.0)),
        d.TransformedDistribution(d.Exponential(halves), squash),
    ]
    return made, [d.constraints.real_vector, d.constraints.positive, d.constraints.less_than(1), d.constraints.simplex]
