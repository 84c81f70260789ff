import numpy as np
import pandas as pd
import pytest


class Troupe:
    """Imaginary people of 14 landmarks, who differ more than their three movements do."""

    labels = ("frown", "pout", "wink")

    def __init__(self, folder, size=14, dimensions=2):
        self.folder, self.rng = folder, np.random.default_rng(0)
        self.average = self.rng.normal(0, 40, (size, dimensions))
        self.movements = dict(zip(self.labels, self.rng.normal(0, 2, (3, size, dimensions)), strict=True))

    def person(self, spread=6):
        return self.average + self.rng.normal(0, spread, self.average.shape) + 200

    def clip(self, person, label, frames=12):
        rise = np.linspace(0, self.rng.uniform(0.7, 1.3), frames)[:, None, None]
        return person + rise * self.movements[label] + self.rng.normal(0, 0.2, (frames, *person.shape))

    def save(self, name, landmarks):
        np.save(self.folder / f"{name}.npy", landmarks)
        return f"{name}.npy"

    def rows(self, kind, people=6):
        """Rows of "clips", of "pairs" (stills with a neutral), or of "stills" of people who look alike."""
        rows = []
        for subject in range(people):
            person = self.person(0.5 if kind == "stills" else 6)
            neutral = {"neutral": self.save(f"{subject}-rest", person[None])} if kind == "pairs" else {}
            for label in self.labels:
                clip = self.clip(person, label, self.rng.integers(8, 16))
                path = self.save(f"{subject}-{label}", clip if kind == "clips" else clip[-1:])
                rows.append({"path": path, "subject": f"s{subject}", "label": label, **neutral})
        return pd.DataFrame(rows)

    def manifest(self, rows):
        rows.to_csv(self.folder / "labels.csv", index=False)
        return self.folder / "labels.csv"


@pytest.fixture
def troupe(tmp_path):
    return Troupe(tmp_path)
