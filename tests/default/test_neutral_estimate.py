import numpy as np
import pytest


def clip(neutral, smile, smiling_share, frames=300):
    """Return a clip that holds a smile from some point on, with a tracker's jitter."""
    smiling = np.arange(frames) >= round(frames * (1 - smiling_share))
    faces = np.where(smiling[:, None, None], smile, neutral)
    return faces + np.random.default_rng(0).normal(0, 0.1, faces.shape), smiling


@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_the_neutral_is_found_however_much_the_person_smiles(portrait, analyze, share):
    neutral = portrait("neutral")
    faces, smiling = clip(neutral, portrait("happiness"), share)
    estimated, given = analyze(faces, baseline="recording"), analyze(faces, neutral=neutral)
    assert set(estimated.baseline) == {"estimated"}
    assert estimated.expression.tolist() == np.where(smiling, "happiness", "neutral").tolist()
    np.testing.assert_allclose(estimated.AU12, given.AU12, atol=0.2)


def test_a_smile_that_never_ends_is_not_subtracted(london, analyze):
    for smile in london.query("label == 'happiness' and view == 'front'").landmarks:
        faces, _ = clip(smile, smile, 1, frames=20)
        alone, estimated = analyze(faces), analyze(faces, baseline="recording")
        if (alone.expression == "happiness").all():
            assert set(estimated.baseline) == {"population"}
        assert (estimated.expression == "happiness").mean() >= (alone.expression == "happiness").mean() - 0.5


@pytest.mark.parametrize(
    "actions",
    [
        {"AU01": 0.9, "AU02": 0.9, "AU05": 0.7, "jaw": 0.4},
        {"AU01": 0.7, "AU04": 0.6, "AU15": 0.9, "AU17": 0.5},
    ],
)
def test_other_held_expressions_are_not_subtracted(pose_for, analyze, actions):
    faces, _ = clip(pose_for(), pose_for(**actions), 1)
    table = analyze(faces, baseline="recording")
    assert set(table.baseline) == {"population"}
    assert "neutral" not in set(table.expression)
