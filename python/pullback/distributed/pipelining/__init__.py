"""Pipeline parallelism: a model is cut into stages, through which microbatches flow.

A `PipelineStage` is a part of the model that this rank runs, and a schedule is the order of each rank's forward and
backward passes. `pipeline` cuts a whole model into stages by exporting it.

C++ makes, verifies and runs the schedules, and calls back into Python for each stage's forward pass. This package
builds on `nn`, `export` and `distributed.fsdp`.
"""

# mypy: implicit-reexport

from ... import _pickled_names
from ._tracer import Pipe, SplitPoint, pipe_split, pipeline
from .schedules import (
    Schedule1F1B,
    ScheduleAutomatic,
    ScheduleDualPipeV,
    ScheduleFromCSV,
    ScheduleGPipe,
    ScheduleInterleaved1F1B,
    ScheduleInterleavedZeroBubble,
    ScheduleLoopedBFS,
    ScheduleZBH1,
    ScheduleZBH2,
    ScheduleZBVZeroBubble,
)
from .stage import PipelineStage, build_stage

_pickled_names.publish_exports(__name__)
