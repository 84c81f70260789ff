"""Running the detector's three TensorFlow Lite networks, in Numba.

Their layers are small, so a general runtime spends much of its time moving each operator's result through
memory. Here several operators run as one step, and a whole stage in one call that holds no lock.
"""

from mien.detect.network.kernels import interpolate, run
from mien.detect.network.plan import Map, Plan, make_plan
from mien.detect.network.tflite import Graph

__all__ = ["Graph", "Map", "Plan", "interpolate", "make_plan", "run"]
