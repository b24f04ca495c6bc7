"""Starting the ranks of a job from Python, as notebooks do."""

from .api import LaunchConfig, elastic_launch
