import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path += [str(HERE.parents[1] / "python"), str(HERE.parent / "dtensor"), str(HERE.parent / "pipelining")]
