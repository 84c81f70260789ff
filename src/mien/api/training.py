"""`mien.train` and `mien.evaluate`: learning a user's own labels, and measuring how well that works."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.metrics import confusion_matrix
from threadpoolctl import threadpool_limits

from mien.arrays import Flags, Integers
from mien.batch.examples import Labelled, read_dataset
from mien.batch.inputs import Manifest
from mien.batch.reading import Progress
from mien.batch.workers import cores
from mien.errors import OnProblem, UsageError, warn_of_problem
from mien.io.cores import map_ahead
from mien.io.outputs import PathLike, check_suffix, claim, whole_file
from mien.models.trained.examples import Dataset
from mien.models.trained.fitting import fit, folds_by_subject, threads_for
from mien.models.trained.members import check_method, method_for, reads_skin
from mien.models.trained.model import TrainedModel
from mien.models.trained.storage import digest, save

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FOLDS = 10
CONFIDENCE = 0.95
_READING_SHARE = 0.5  # of the progress of an evaluation


def _warn(line: str) -> None:
    warnings.warn(line, stacklevel=2)


def train(
    manifest: Manifest,
    output: PathLike | None = None,
    *,
    method: str = "auto",
    fold_by: str = "subject",
    on_skip: OnProblem = warn_of_problem,
    on_note: Callable[[str], object] = _warn,
    progress: Progress | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> TrainedModel:
    """Learn your own labels from photos, clips, landmark files or scans.

    Parameters
    ----------
    manifest
        A table with the columns `path`, `subject` and `label`, as a file or a DataFrame.
    output
        A .mien file to save the model to.
    fold_by
        The column whose values are kept apart while the classifiers are compared. For a study of one
        person, name their sessions.
    method
        The set of classifiers: "auto", "shape", "lda", "kernel-lda", "svm", "templates", "dtw", "motion",
        "readings" or "bilinear". Only "auto" reads the skin of photos and video.
    on_skip
        A function that is told of each row that cannot be used. By default, each gives a warning.
    on_note
        A function that is told how the manifest was read, where that was not as spelled.
    progress
        A function that is told the share of the work that is done.
    jobs
        The number of cores to use. The default is all of them.
    scheduler
        The address of a Dask scheduler, whose workers then read the files.
    overwrite
        Whether to replace files that are not mien's own earlier results.

    Returns
    -------
    TrainedModel
        What to give as the `model` of `mien.analyze`.

    Examples
    --------
    >>> model = mien.train(labelled, "smile.mien", method="lda")
    >>> mien.analyze(labelled.path[0], model=model).expression[0]
    'rest'
    """
    check_method(method)
    threads = cores(jobs)
    if output is not None:
        check_suffix(output, [".mien"])
    labelled = Labelled.from_manifest(manifest, on_note, fold_by)
    with claim([(output, "model")], labelled.files, overwrite=overwrite):
        dataset = read_dataset(labelled, on_skip, progress, jobs, scheduler, reads_skin(method))
        del labelled  # a kilobyte a row, which the fit can use
        with _fitting():
            model = fit(dataset, method, Path(output or dataset.manifest).stem, threads)
        model = replace(model, name=f"{model.name}-{digest(model)}")
        if output is not None:
            save(model, output)
    return model


@dataclass(frozen=True)
class Evaluation:
    """How well labels were learned. Every example was read by a model that saw nothing of its fold.

    Attributes
    ----------
    accuracy : float
        The share of the examples that were read right.
    interval : tuple of float
        Its 95% interval, which allows for the likeness of one subject's examples.
    balanced_accuracy : float
        The mean of `recall`.
    recall : dict
        The share of each label's examples that were read right.
    labels, confusion : list
        The counts, with a row for each true label and a column for each predicted one.
    examples, skipped, subjects, folds : int
        What was measured. Skipped rows could not be used, and count in no figure.
    method, fold_by : str
        The set of classifiers, and the column whose values the folds keep apart.

    Examples
    --------
    >>> result = mien.evaluate(labelled, method="lda", folds=2)
    >>> result.labels
    ['rest', 'smile']
    """

    accuracy: float
    interval: tuple[float, float]
    balanced_accuracy: float
    recall: dict[str, float]
    labels: list[str]
    confusion: list[list[int]]
    method: str
    examples: int
    skipped: int
    subjects: int
    folds: int
    fold_by: str = "subject"

    def __str__(self) -> str:
        low, high = self.interval
        left_out = f", and {self.skipped:,} left out" if self.skipped else ""
        width, cell = max(map(len, self.labels)), 2 + len(str(max(self.examples, len(self.labels))))
        counts = (
            f"{self.examples:,} examples of {self.subjects:,} subject{'s' * (self.subjects != 1)}{left_out}"
        )
        rows = [
            f"{number:3} {label:{width}}{self.recall[label]:8.3f}"
            + "".join(f"{count:{cell}}" for count in row)
            for number, (label, row) in enumerate(zip(self.labels, self.confusion, strict=True), 1)
        ]
        return "\n".join(
            [
                f"{counts}; {self.folds} folds by {self.fold_by}.",
                f"Accuracy {self.accuracy:.3f} (95% interval {low:.3f} to {high:.3f}).",
                f"Balanced accuracy {self.balanced_accuracy:.3f}.",
                "",
                f"{'':{width + 12}}  read as",
                f"{'recall':>{width + 12}}"
                + "".join(f"{number:{cell}}" for number in range(1, len(rows) + 1)),
                *rows,
            ]
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the figures as JSON. `overwrite` allows it to replace a file that mien did not write."""
        with claim([(path, "evaluation")], overwrite=overwrite):
            self._write(path)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the confusion matrix, with each label's recall, on `ax` or a new figure. Return the axes."""
        from mien import plot

        ax = plot.confusion(self.confusion, self.labels, ax=ax)
        ax.set_title(f"accuracy {self.accuracy:.3f} (95%: {self.interval[0]:.3f} to {self.interval[1]:.3f})")
        recalls = ax.secondary_yaxis("right")
        recalls.set_yticks(range(len(self.labels)), [f"{recall:.2f}" for recall in self.recall.values()])
        recalls.set_ylabel("recall")
        recalls.tick_params(length=0)
        recalls.spines[:].set_visible(False)
        return ax

    def _write(self, path: PathLike) -> None:
        with whole_file(path) as draft:
            draft.write_text(json.dumps(asdict(self), indent=2) + "\n")

    def _draw(self, path: PathLike) -> None:
        from matplotlib.figure import Figure

        from mien.plot import DOTS_PER_INCH

        side = 2.5 + 0.5 * len(self.labels)
        figure = Figure((side, side))
        self.plot(figure.subplots())
        with whole_file(path) as draft:
            figure.savefig(draft, dpi=DOTS_PER_INCH, bbox_inches="tight")


def evaluate(
    manifest: Manifest,
    *,
    method: str = "auto",
    folds: int = FOLDS,
    fold_by: str = "subject",
    json: PathLike | None = None,
    plot: PathLike | None = None,
    on_skip: OnProblem = warn_of_problem,
    on_note: Callable[[str], object] = _warn,
    progress: Progress | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Cross-validate `mien.train`. All of training, the choice of classifiers too, is redone for each fold.

    Parameters
    ----------
    manifest
        A table with the columns `path`, `subject` and `label`, as a file or a DataFrame.
    folds
        The number of folds. There is at most one for each subject.
    fold_by
        The column whose values the folds keep apart. For a study of one person, name their sessions.
    json, plot
        Files for the figures as JSON, and for the confusion matrix as .png, .pdf or .svg.
    method
        The set of classifiers: "auto", "shape", "lda", "kernel-lda", "svm", "templates", "dtw", "motion",
        "readings" or "bilinear". Only "auto" reads the skin of photos and video.
    on_skip
        A function that is told of each row that cannot be used. By default, each gives a warning.
    on_note
        A function that is told how the manifest was read, where that was not as spelled.
    progress
        A function that is told the share of the work that is done.
    jobs
        The number of cores to use. The default is all of them.
    scheduler
        The address of a Dask scheduler, whose workers then read the files.
    overwrite
        Whether to replace files that are not mien's own earlier results.

    Returns
    -------
    Evaluation
        The accuracy with its interval, each label's recall, and the confusion matrix.

    Examples
    --------
    >>> mien.evaluate(labelled, method="lda", folds=2).accuracy > 0.9
    True
    """
    check_method(method)
    threads = cores(jobs)
    if folds < 2:
        raise UsageError(f"folds must be at least 2, not {folds}.")
    if plot is not None:
        check_suffix(plot, [".png", ".pdf", ".svg"])
    tell = progress or (lambda share: None)
    labelled = Labelled.from_manifest(manifest, on_note, fold_by)
    with claim([(json, "evaluation"), (plot, "figure")], labelled.files, overwrite=overwrite):
        dataset = read_dataset(
            labelled, on_skip, lambda share: tell(share * _READING_SHARE), jobs, scheduler, reads_skin(method)
        )
        fold_of = folds_by_subject(dataset.subjects, dataset.labels, folds)
        predicted = _predictions(dataset, method, fold_of, tell, threads)
        labels = np.unique(dataset.labels).tolist()
        confusion = confusion_matrix(dataset.labels, predicted, labels=labels)
        recall, right = confusion.diagonal() / confusion.sum(axis=1), predicted == dataset.labels
        groups = set(dataset.subjects)
        result = Evaluation(
            accuracy=float(right.mean()),
            interval=interval(right, dataset.subjects),
            balanced_accuracy=float(recall.mean()),
            recall=dict(zip(labels, recall.tolist(), strict=True)),
            labels=labels,
            confusion=confusion.tolist(),
            method=method_for(dataset.representation.layout, method),
            examples=len(right),
            skipped=dataset.skipped,
            subjects=len({r.subject for r in labelled.recordings if labelled.group(r) in groups}),
            folds=len(set(fold_of)),
            fold_by=fold_by,
        )
        if json is not None:
            result._write(json)
        if plot is not None:
            result._draw(plot)
    return result


def _predictions(
    dataset: Dataset, method: str, folds: Integers, progress: Progress, threads: int
) -> NDArray[np.str_]:
    def predict(fold: int) -> NDArray[np.str_]:
        model = fit(dataset[np.flatnonzero(folds != fold)], method, f"fold {fold}")
        probabilities = model.probabilities(dataset.examples[np.flatnonzero(folds == fold)])
        return np.asarray(np.array(model.labels)[probabilities.argmax(axis=1)])

    predicted, names = np.empty_like(dataset.labels), np.unique(folds)
    with _fitting():
        results = map_ahead(predict, names, threads_for(dataset.examples, threads))
        for done, (fold, labels) in enumerate(zip(names, results, strict=True), 1):
            predicted[folds == fold] = labels
            progress(_READING_SHARE + (1 - _READING_SHARE) * done / len(names))
    return predicted


def interval(right: Flags, subjects: NDArray[np.str_]) -> tuple[float, float]:
    """Return Wilson's interval for the share `right`, with the count reduced as far as subjects differ.

    One person's examples tend to be right or wrong together, so they count for less than separate ones
    (Kish's design effect), and few people widen the interval further (Student's t).
    """
    people = np.unique(subjects, return_inverse=True)[1]
    share, count = right.mean(), people.max() + 1
    variance = (np.bincount(people, right - share) ** 2).sum() * count / (count - 1) / len(right) ** 2
    worth = min(len(right), share * (1 - share) / variance) if variance else len(right)
    pull = stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) ** 2 / worth
    centre, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0.0, float((centre - reach) / (1 + pull))), min(1.0, float((centre + reach) / (1 + pull)))


@contextmanager
def _fitting() -> Iterator[None]:
    """Set up for fits that run side by side. Their matrices are too small for BLAS to share out."""
    with threadpool_limits(1), warnings.catch_warnings():
        # A fold may have few examples of each class.
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield
