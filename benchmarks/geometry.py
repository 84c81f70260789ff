"""Every function of `mien.geometry` beside the fastest of its peers: python -m benchmarks.geometry

geomstats works on m×m projectors, and is the slowest peer at everything; benchmarks.learning times it.
"""

from functools import partial
from itertools import repeat

import numpy as np
from dtaidistance import dtw_ndim
from pymanopt.manifolds import Grassmann

from benchmarks.timing import race
from mien import geometry

CALLS = 300  # of a function on one shape, to a timing
HEADER = f"{'Work':44}{'mien, ms':>12}{'peer, ms':>12}  {'fastest peer':13}{'ratio':>7} target"


def shapes(count: int, m: int, k: int, seed: int) -> np.ndarray:
    """Return landmarks that differ about as much as faces do."""
    noise = np.random.default_rng(seed).standard_normal((count, m, k))
    return np.random.default_rng(99).normal(size=(m, k)) + 0.05 * noise


def numpy_points(x):
    return np.linalg.qr(x - x.mean(axis=-2, keepdims=True))[0]


def numpy_angles(crosses):
    return np.linalg.norm(np.arccos(np.linalg.svd(crosses, compute_uv=False).clip(max=1)), axis=-1)


def numpy_crosses(a, b):
    _, m, k = a.shape
    return (a.mT.reshape(-1, m) @ b.mT.reshape(-1, m).T).reshape(len(a), k, len(b), k)


def numpy_log(a, b):
    cross = a.mT @ b
    u, cos, vt = np.linalg.svd(cross)
    return (b - a @ cross) @ (vt.mT / np.sinc(np.arccos(cos.clip(max=1)) / np.pi)[..., None, :] @ u.mT)


def numpy_transport(tangent, a, b):
    u, cos, vt = np.linalg.svd(a.mT @ b)
    pull = vt @ (b.mT @ tangent) / (1 + cos[..., None])
    return (tangent - (a @ u + b @ vt.mT) @ pull) @ (u @ vt)


def numpy_mean(points, exp):
    centre = points[0]
    while np.linalg.norm(step := numpy_log(centre, points).mean(axis=0)) > 1e-10:
        centre = exp(centre, step)
    return centre


def compare(work: str, target: float, ours, peers: dict, runs: int = 3, calls: int = 1) -> None:
    def repeated(function):
        return lambda: [function() for _ in repeat(None, calls)]

    seconds = race({name: repeated(run) for name, run in {"mien": ours, **peers}.items()}, runs)
    peer = min(peers, key=seconds.get)
    ratio = seconds[peer] / seconds["mien"]
    times = "".join(f"{seconds[name] / calls * 1e3:12.4f}" for name in ("mien", peer))
    print(f"{work:44}{times}  {peer:13}{ratio:6.1f}x{target:5}x  {'met' if ratio >= target else 'MISSED'}")


def batches(count: int, m: int, k: int, log_target: int) -> None:
    x = shapes(count, m, k, 0)
    a, b = geometry.from_landmarks(x), geometry.from_landmarks(shapes(count, m, k, 1))
    tangent, manifold = geometry.log(a, b), Grassmann(m, k, k=count)
    np.testing.assert_allclose(numpy_log(a[:9], b[:9]), tangent[:9], atol=1e-9)
    np.testing.assert_allclose(numpy_transport(tangent, a, b)[:9], -geometry.log(b[:9], a[:9]), atol=1e-9)
    few = a[:500]
    for name, target, arguments, peers in [
        ("log", log_target, (a, b), {"pymanopt": manifold.log}),
        ("exp", log_target, (a, tangent), {"pymanopt": manifold.exp}),
        ("from_landmarks", 2, (x,), {"NumPy": numpy_points}),
        ("distance", 2, (a, b), {"pymanopt": manifold.dist, "NumPy": lambda a, b: numpy_angles(a.mT @ b)}),
        # pymanopt only projects, which is less work than parallel transport.
        (
            "transport",
            2,
            (tangent, a, b),
            {"pymanopt": lambda t, a, b: manifold.transport(a, b, t), "NumPy": numpy_transport},
        ),
        ("mean", 2, (a,), {"NumPy": partial(numpy_mean, exp=Grassmann(m, k).exp)}),
        (
            "pairwise_distances",
            2,
            (few, b[:500]),
            {"NumPy": lambda a, b: numpy_angles(numpy_crosses(a, b).swapaxes(1, 2))},
        ),
    ]:
        rivals = {peer: partial(function, *arguments) for peer, function in peers.items()}
        work = f"{name}, {len(arguments[0]):,} of G({m},{k})"
        compare(work, target, partial(getattr(geometry, name), *arguments), rivals)
    warping(a, b)


def warping(a: np.ndarray, b: np.ndarray) -> None:
    _, m, k = a.shape
    for frames, calls in [(50, 30), (500, 1)]:
        flat = [points[:frames].reshape(frames, -1) for points in (a, b)]
        peers = {"dtaidistance": partial(dtw_ndim.distance_fast, *flat)}
        compare(
            f"dtw, {frames} frames of G({m},{k})",
            2,
            partial(geometry.dtw, a[:frames], b[:frames]),
            peers,
            5,
            calls,
        )


def single_calls(m: int, k: int) -> None:
    a, b = geometry.from_landmarks(shapes(2, m, k, 0))
    tangent, manifold = geometry.log(a, b), Grassmann(m, k)
    for name, arguments, peer in [
        ("log", (a, b), manifold.log),
        ("exp", (a, tangent), manifold.exp),
        ("distance", (a, b), manifold.dist),
        ("geodesic", (a, b, 0.5), lambda a, b, t: manifold.exp(a, t * manifold.log(a, b))),
        ("transport", (tangent, a, b), lambda t, a, b: manifold.transport(a, b, t)),  # it only projects
    ]:
        ours, peers = partial(getattr(geometry, name), *arguments), {"pymanopt": partial(peer, *arguments)}
        compare(f"{name}, one of G({m},{k})", 2, ours, peers, 9, CALLS)


def main() -> None:
    print(HEADER)
    batches(100_000, 68, 2, log_target=40)
    batches(10_000, 478, 3, log_target=2)
    single_calls(68, 2)
    single_calls(478, 3)


if __name__ == "__main__":
    main()
