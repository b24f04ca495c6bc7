"""Exports a model for `train_exported.cpp`: python export_model.py model.safetensors"""

import sys

import pullback
from pullback import nn

model = nn.Sequential(nn.Linear(2, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 1))
program = pullback.export.export(model, (pullback.randn(8, 2),), dynamic_shapes=({0: pullback.export.Dim("batch")},))
pullback.export.save(program, sys.argv[1])
print(program)
