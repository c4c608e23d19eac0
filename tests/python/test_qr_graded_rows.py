"""Rows of very different sizes, as in weighted least squares, against Householder QR in fp32."""

import numpy as np
import pytest
import torch

import hone


def householder(a):
    """LAPACK's sgeqr2 and sorg2r. NumPy's own QR works in fp64."""
    r, q, reflectors = a.copy(), np.eye(*a.shape, dtype=np.float32), []
    for j in range(a.shape[1]):
        alpha = r[j, j]
        beta = np.float32(-np.copysign(np.linalg.norm(r[j:, j].astype(float)), alpha))
        v, tau = r[j:, j] / (alpha - beta), (beta - alpha) / beta
        v[0] = 1
        r[j:, j:] -= np.outer(v, tau * (v @ r[j:, j:]))
        reflectors.append((j, v, tau))
    for j, v, tau in reversed(reflectors):
        q[j:] -= np.outer(v, tau * (v @ q[j:]))
    return q, np.triu(r[: a.shape[1]])


def errors(q, r, a):
    """Of the worst row beside its own size, and of solves."""
    q, r, a = (np.asarray(matrix, float) for matrix in (q, r, a))
    rows = np.linalg.norm(q @ r - a, axis=1) / np.linalg.norm(a, axis=1)
    return np.array([rows.max(), np.linalg.norm(np.linalg.solve(r, q.T @ a) - np.eye(len(r)))])


def normal(m, n):
    return np.random.default_rng(0).standard_normal((m, n))


def falling(m, n, decades):
    return normal(m, n) * np.logspace(0, -decades, m)[:, None]


def scaled(a, where, factor):
    a[where] *= factor
    return a


def heavy_rows_in_a_leaf(small):
    """A panel's leaf gets two heavy rows whose first columns alone are nearly singular."""
    a = normal(8300, 9) + 8 * np.eye(8300, 9)
    a[9:11, :2] = [[small, 1], [2 * small, -1]]
    return scaled(a, np.s_[11:], 1e-10)


def repeated_heavy_rows(m, n, rank, weight):
    a = normal(m, n)
    a[: 2 * rank] = weight * a[:rank].repeat(2, 0)
    return a


MATRICES = {
    **{f"{decades} decades": falling(84, 84, decades) for decades in (2, 4, 10, 16, 30)},
    "small": falling(3, 3, 10),
    "30 decades in one warp": falling(24, 24, 30),
    "30 decades in one block": falling(50, 50, 30),
    "tall": falling(64, 20, 10),
    "one strip": falling(330, 20, 10),
    "too tall for registers": scaled(normal(8300, 9), np.s_[:3], 1e10),
    "light rows at the top of every leaf": scaled(normal(8300, 9), np.s_[9::2], 1e-20),
    "heavy rows with a small column in a leaf": heavy_rows_in_a_leaf(1e-6),
    "heavy rows with a light column in a leaf": heavy_rows_in_a_leaf(1e-10),
    "repeated heavy rows past one panel": repeated_heavy_rows(8300, 36, 3, 1e4),
    "repeated rows too light to be refined": repeated_heavy_rows(8300, 36, 3, 4),
    "repeated rows about where refinement starts": repeated_heavy_rows(8300, 36, 3, 12),
    "heavy rows": scaled(normal(84, 84), np.s_[:5], 1e10),
    "a light row alone in its tile": scaled(normal(97, 97), np.s_[96], 1e-10),
    "a light row below the pivots": scaled(normal(130, 50), np.s_[55], 1e-10),
    "one heavy element": scaled(normal(130, 50), np.s_[0, 0], 1e10),
    "light rows that the first panel misses": scaled(
        scaled(normal(84, 84), np.s_[40:, :32], 0), np.s_[40:], 1e-9
    ),
    "Hessenberg": np.triu(falling(84, 84, 10), -1) + 4 * np.diag(np.logspace(0, -10, 84)),
}


@pytest.mark.parametrize("name", MATRICES)
def test_rows_and_solves_are_about_as_good_as_lapacks(name):
    a = MATRICES[name].astype(np.float32)
    allowed = 5 * errors(*householder(a), a) + 1e-6
    h, tau = hone.geqrf(a)
    for q, r in (hone.qr(a), (hone.orgqr(h, tau), np.triu(h[: len(tau)]))):
        np.testing.assert_array_less(errors(q, r, a), allowed)


def test_a_graded_matrix_changes_no_other_of_its_batch():
    a = np.stack([falling(84, 84, 10), normal(84, 84)]).astype(np.float32)
    for together, alone in zip(hone.qr(a), hone.qr(a[1]), strict=True):
        np.testing.assert_array_equal(together[1], alone)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_matrix_of_a_batch_is_refined_by_its_own_rows(device):
    plain, graded = normal(600, 40), repeated_heavy_rows(600, 40, 3, 1e9)
    mixed, plains, gradeds = (
        hone.qr(torch.tensor(np.stack(batch), device=device))
        for batch in ([plain, graded, plain], [plain] * 3, [graded] * 3)
    )
    for index, alike in enumerate([plains, gradeds, plains]):
        assert torch.equal(mixed.Q[index], alike.Q[0])
        assert torch.equal(mixed.R[index], alike.R[0])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("m", "n", "rank"), [(100, 40, 3), (1100, 20, 3), (600, 40, 3), (300, 100, 40), (400, 170, 140)]
)
def test_repeated_heavy_rows_in_doubles(device, m, n, rank):
    a = repeated_heavy_rows(m, n, rank, 1e9)
    q, r = (each.cpu() for each in hone.qr(torch.tensor(a, device=device)))
    lapacks = errors(*np.linalg.qr(a), a)
    assert lapacks[0] < 1e-11
    np.testing.assert_array_less(errors(q, r, a), 10 * lapacks)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_panels_on_both_sides_of_what_cholesky_takes(device, dtype):
    m, n = 8200 if dtype == torch.float32 else 1100, 18
    left, right = (np.linalg.qr(normal(rows, n))[0] for rows in (m, n))
    a = [left * np.logspace(0, -decades, n) @ right for decades in (0.5, 1, 3, 3.7, 6)]
    a = torch.tensor(np.stack(a), dtype=dtype)
    q, r = (each.cpu().double() for each in hone.qr(a.to(device)))
    eps = torch.finfo(dtype).eps
    assert torch.linalg.matrix_norm(q.mT @ q - torch.eye(n)).max() < 10 * eps * n**0.5
    assert (torch.linalg.matrix_norm(q @ r - a) / torch.linalg.matrix_norm(a)).max() < 10 * eps
