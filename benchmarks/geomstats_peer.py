"""Run by benchmarks.learning in geomstats' own environment: time one Karcher mean and one PGA."""

import json
import sys
import time

import numpy as np
from geomstats.geometry.grassmannian import Grassmannian
from geomstats.learning.frechet_mean import FrechetMean
from geomstats.learning.pca import TangentPCA


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


points = np.load(sys.argv[1])
space, projectors = Grassmannian(*points.shape[1:]), points @ points.transpose(0, 2, 1)
FrechetMean(space).fit(projectors[:3])  # to warm up
mean, mean_seconds = timed(lambda: FrechetMean(space).fit(projectors).estimate_)
_, pca_seconds = timed(lambda: TangentPCA(space, n_components=10).fit(projectors, base_point=mean))
seconds = {"Karcher mean": mean_seconds, "PGA": mean_seconds + pca_seconds}
print(json.dumps({"seconds": seconds, "mean": mean.tolist()}))
