import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymanopt.manifolds import Grassmann
from scipy.linalg import expm, null_space, subspace_angles

from mien.geometry import (
    GeometryError,
    distance,
    dtw,
    exp,
    from_landmarks,
    geodesic,
    log,
    mean,
    pairwise_distances,
    projection_kernel,
    transport,
    warping_path,
)


@st.composite
def shapes(draw, count):
    """Landmarks of one size, from as alike as two frames to unrelated."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    m, k = draw(st.sampled_from([(5, 2), (8, 2), (68, 2), (7, 3), (83, 3)]))
    spread = draw(st.sampled_from([1e-4, 1e-2, 0.1, 0.5, 10]))
    return rng.normal(size=(m, k)) + spread * rng.normal(size=(count, m, k))


def points(count):
    return shapes(count).map(from_landmarks)


def faces(*leading, m=68, k=2, seed=0):
    rng = np.random.default_rng(seed)
    return from_landmarks(
        np.random.default_rng(99).normal(size=(m, k)) + 0.1 * rng.normal(size=(*leading, m, k))
    )


def projector(point):
    return point @ point.mT


def close(actual, expected, tolerance=1e-11):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@given(shapes(2), st.integers(0, 2**32))
def test_distance_ignores_the_camera(x, seed):
    rng, k = np.random.default_rng(seed), x.shape[-1]
    seen = x[0] @ rng.normal(size=(k, k)) * 100 + rng.normal(size=k) * 500
    before = distance(*from_landmarks(x))
    assert distance(from_landmarks(seen), from_landmarks(x[1])) == pytest.approx(before, abs=1e-9)


@pytest.mark.parametrize("thickness", [1, 0.2, 1e-2, 1e-5])
def test_a_point_is_an_orthonormal_basis_of_the_centred_landmarks(thickness):
    x = np.random.default_rng(0).normal(size=(30, 2)) * [1, thickness] @ [[0.6, 0.8], [-0.8, 0.6]] + 3
    point, centred = from_landmarks(x), x - x.mean(axis=0)
    close(point.T @ point, np.eye(2), 1e-13)
    close(projector(point) @ centred, centred)


@given(points(2))
def test_exp_undoes_log(pair):
    a, b = pair
    close(projector(exp(a, log(a, b))), projector(b))
    close(np.linalg.norm(log(a, b)), distance(a, b))


@given(points(2))
def test_agrees_with_pymanopt_and_scipy(pair):
    a, b = pair
    manifold = Grassmann(*a.shape)
    close(log(a, b), manifold.log(a, b), 1e-9)
    close(projector(exp(a, 0.7 * log(a, b))), projector(manifold.exp(a, 0.7 * log(a, b))))
    close(distance(a, b), manifold.dist(a, b), 1e-7)  # its arccos loses half the digits
    close(distance(a, b), np.linalg.norm(subspace_angles(a, b)), 1e-7)


def appendix_p2(point, k):
    """The generator X with exp(X) Q exp(-X) = `point`, from the eigenvectors of Q - `point`."""
    identity = np.diag(np.arange(len(point)) < k).astype(float)
    sines, vectors = np.linalg.eigh(identity - point)
    generator = np.zeros_like(point)
    for j in range(k):
        plus, minus = vectors[:, -1 - j], vectors[:, j]
        minus = minus * np.sign(plus @ identity @ minus)
        generator += np.arcsin(sines[-1 - j]) * (np.outer(minus, plus) - np.outer(plus, minus))
    return generator


@pytest.mark.parametrize("k", [2, 3])
def test_agrees_with_the_projectors_of_the_papers_appendix(k):
    a, b = faces(2, m=20, k=k)
    frame = np.hstack([a, null_space(a.T)])
    generator = appendix_p2(frame.T @ projector(b) @ frame, k)
    close(log(a, b), frame @ generator[:, :k])
    for t in (0.3, 1, -2):  # P1's geodesic, and P3 at each speed
        turn = frame @ expm(t * generator) @ frame.T
        close(projector(geodesic(a, b, t)), turn @ projector(a) @ turn.T)


@pytest.mark.parametrize("k", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "angle", [0, 1e-13, 1e-9, 1e-6, 1e-3, 4e-3, 0.4, 0.5, 0.52, 0.6, 1.5, np.pi / 2 - 1e-6]
)
def test_is_exact_at_every_angle(k, angle):
    angles = angle * np.linspace(1, 0.3, k)
    a, normal = np.eye(11)[:, :k], np.eye(11)[:, k : 2 * k]
    b = a * np.cos(angles) + normal * np.sin(angles)
    assert distance(a, b) == pytest.approx(np.linalg.norm(angles), rel=1e-10, abs=1e-30)
    assert pairwise_distances(a[None], b[None])[0, 0] == pytest.approx(
        np.linalg.norm(angles), rel=1e-10, abs=1e-30
    )
    np.testing.assert_allclose(log(a, b), normal * angles, rtol=1e-12, atol=1e-12 * angle)
    np.testing.assert_allclose(exp(a, normal * angles), b, rtol=1e-9, atol=1e-30)


@given(points(4))
def test_transport_keeps_inner_products_and_lands_in_the_tangent_space(four):
    a, b, *others = four
    u, v = log(a, others)
    carried = transport([u, v], a, b)
    close(np.vdot(*carried), np.vdot(u, v))
    close(b.T @ carried, 0)
    close(transport(carried, b, a), [u, v])
    close(transport(log(a, b), a, b), -log(b, a))


def test_transport_is_the_limit_of_small_projections():
    a, b, c = faces(3, m=12, k=3)
    tangent = carried = log(a, c)
    path = geodesic(a, b, np.linspace(0, 1, 4001))
    for point in path[1:]:
        carried = carried - point @ (point.T @ carried)
    close(transport(tangent, a, b), carried @ (path[-1].T @ b), 1e-6)


def test_exp_ignores_a_turn_of_the_basis():
    a, b = faces(2)
    close(exp(a, log(a, b) + a @ [[0.1, 0.3], [-0.2, 0]]), exp(a, log(a, b)))


def test_velocities_from_the_mean_cancel():
    sets = faces(2, 900)
    centres = mean(sets)
    close(log(centres[:, None], sets).mean(axis=1), 0)
    close(distance(mean(sets[1]), centres[1]), 0)
    close(distance(mean(sets[0, :2]), geodesic(*sets[0, :2], 0.5)), 0)


def test_leading_axes_broadcast():
    a, b = faces(3, 1), faces(4, seed=1)
    assert log(a, b).shape == transport(log(a, b), a, b).shape == (3, 4, 68, 2)
    close(distance(a, b), pairwise_distances(a[:, 0], b))
    close(pairwise_distances(a, b)[:, 0], distance(a, b))
    close(dtw(a, b), distance(a, b).sum(axis=1))
    assert log(a[0], b[:0]).shape == (0, 68, 2)


@pytest.mark.parametrize(("m", "k"), [(68, 2), (20, 3)])
def test_tables_of_pairs_agree_with_single_pairs(m, k):
    a = faces(700, m=m, k=k)  # more than one tile
    table = pairwise_distances(a)
    close(table[::50], distance(a[::50, None], a))
    assert (table == table.T).all() and not table.diagonal().any()
    close(projection_kernel(a)[-5:], np.einsum("aij,bij->ab", projector(a[-5:]), projector(a)))
    close(projection_kernel(a[:3], a), projection_kernel(a)[:3])


def test_dtw_finds_the_cheapest_matching():
    def cheapest(i, j):
        if i < 0 or j < 0:
            return 0 if i == j else np.inf
        return table[i, j] + min(cheapest(i - 1, j), cheapest(i, j - 1), cheapest(i - 1, j - 1))

    a, b = faces(5), faces(7, seed=1)
    table = pairwise_distances(a, b)
    cost, path = warping_path(table)
    close([dtw(a, b), cost, table[tuple(path.T)].sum()], cheapest(4, 6))
    assert path[0].tolist() == [0, 0] and path[-1].tolist() == [4, 6]


def test_dtw_ignores_the_rate():
    a, other = faces(600), faces(900, seed=1)
    close(dtw(np.repeat(a, np.arange(600) % 3 + 1, axis=0), a), 0)
    close(dtw(a, other), warping_path(pairwise_distances(a, other))[0], 1e-9)


def velocities(x):
    return log(from_landmarks(x[0]), from_landmarks(x))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize(("m", "k"), [(68, 2), (478, 3)])
def test_a_row_is_the_same_in_any_batch_thread_or_process(m, k):
    x = faces(1_200_000 // (m * k), m=m, k=k) * 90 + 200
    whole = velocities(x)
    for row in (1, len(x) // 2, -1):
        assert (velocities(x[[0, row]])[1] == whole[row]).all()
    with ThreadPoolExecutor(3) as threads:
        assert all((result == whole).all() for result in threads.map(velocities, [x] * 3))
    if "fork" in multiprocessing.get_all_start_methods():
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as worker:
            assert (worker.submit(velocities, x).result() == whole).all()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda x: x[:, :1] * [1, 2] + 5, "at index 1 are collinear"),
        (lambda x: x * 0 + 0.1, "at index 1 are collinear"),
        (lambda x: x * 0, "at index 1 are collinear"),
        (lambda x: np.where(x == x[3, 0], np.nan, x), "at index 1 are not all finite"),
        (lambda x: np.where(x == x[3, 1], np.inf, x), "at index 1 are not all finite"),
    ],
)
def test_landmarks_without_a_shape_are_named_or_left_empty(damage, cause):
    x = faces(3)
    x[1] = damage(x[1])
    with pytest.raises(GeometryError, match=cause):
        from_landmarks(x)
    tangents = log(faces(), from_landmarks(x, strict=False), strict=False)
    assert np.isnan(tangents[1]).all() and np.isfinite(tangents[[0, 2]]).all()


def test_the_cut_locus_has_a_distance_but_no_geodesic():
    a, b = np.eye(6)[:, [0, 1]], np.eye(6)[:, [0, 2]]
    assert distance(a, b) == pytest.approx(np.pi / 2)
    for call in (lambda: log(a, b), lambda: transport(0 * a, a, b), lambda: mean([a, b])):
        with pytest.raises(GeometryError, match="cut locus"):
            call()


def test_a_mean_that_does_not_converge_is_an_error():
    with pytest.raises(GeometryError, match="did not converge"):
        mean(from_landmarks(np.random.default_rng(0).normal(size=(50, 30, 2))), max_steps=5)


@pytest.mark.parametrize("function", [log, distance, pairwise_distances, projection_kernel, dtw])
def test_what_is_not_a_point_is_refused(function):
    a = faces(3)
    with pytest.raises(GeometryError, match="not orthonormal"):
        function(a * 100, a)
    with pytest.raises(GeometryError, match="not finite"):
        function(a, a * np.nan)
    with pytest.raises(GeometryError, match=r"\(3, 68, 2\) and \(3, 66, 2\)"):
        function(a, a[:, :66])


def test_a_tangent_that_is_not_finite_is_refused():
    a, b = faces(2)
    tangent = log(a, b)
    tangent[5, 1] = np.nan
    for call in (lambda: exp(a, tangent), lambda: transport(tangent, a, b), lambda: exp(tangent, 0 * a)):
        with pytest.raises(GeometryError, match="not finite"):
            call()
