"""Pipeline parallelism: a model cut into stages, through which microbatches flow."""

# mypy: implicit-reexport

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
