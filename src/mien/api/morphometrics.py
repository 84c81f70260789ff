"""The verbs that measure registered scans: compare, pca and anthropometry."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mien.api.scan_inputs import (
    Scans,
    names_of,
    one_scan,
    open_each,
    scans_in,
    source_of,
    successes,
)
from mien.arrays import Floats
from mien.batch.reading import Progress
from mien.errors import InputError, MienError, OnProblem, UsageError, warn_of_problem
from mien.io.manifest import Recording, is_placeholder, read_manifest
from mien.io.meshes import write_mesh
from mien.io.outputs import PathLike, claim, result_kind, whole_file
from mien.io.table_writing import write_dataframe
from mien.scans.comparison import Comparison, compare_scans
from mien.scans.drawing import draw_views, write_picture
from mien.scans.landmarks import (
    DISTANCES,
    Points,
    UserLandmarks,
    named_points,
    write_markups,
    write_tps,
)
from mien.scans.morphometrics import (
    GroupComparison,
    PrincipalComponents,
    Sample,
    compare_groups,
    principal_components,
)
from mien.scans.registration import (
    Scan,
    open_registration,
    open_scan,
)
from mien.scans.result import Registration
from mien.scans.template import REGIONS

if TYPE_CHECKING:
    from pandas import DataFrame

_PICTURED_COMPONENTS = 5


def compare(
    before: "Scan | DataFrame",
    after: Scan | None = None,
    output: PathLike | None = None,
    *,
    mirror: bool = False,
    stable: Sequence[str] = (),
    by: str | None = None,
    covariates: Sequence[str] = (),
    permutations: int = 999,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    on_problem: OnProblem = warn_of_problem,
    progress: Progress | None = None,
) -> Comparison | GroupComparison:
    """Measure how a face changed, how it differs from its mirror image, or how two groups differ.

    Parameters
    ----------
    before, after
        Two scans or registrations of one person, in the same unit. Scans give the finer result. With `by`,
        `before` is a manifest or a DataFrame whose `path` column names scans or saved registrations.
    output
        A folder for `comparison.csv`, `.png`, `.ply` and `.npz`.
    mirror
        Whether to compare `before` with its own mirror image.
    stable
        The regions that alone may align the scans, such as "forehead" and "nose". By default, mien finds
        the parts that did not change.
    by
        The manifest's column that holds the two groups.
    covariates
        Its columns to adjust for, such as age. Text counts as categories.
    permutations
        The number of permutations in the test between groups.
    jobs, scheduler, overwrite, on_problem, progress
        As for `mien.register`.

    Returns
    -------
    Comparison or GroupComparison
        Each has `displacement` (v, 3), `signed_distance` (v,), a `table` and a `picture`.

    Examples
    --------
    >>> change = mien.compare(mien.sample_scan("rest.ply"), mien.sample_scan("smile.ply", smile=0.6))
    >>> change.displacement.shape, bool(np.nanmax(change.signed_distance) > 1)
    ((12134, 3), True)
    """
    stable, covariates = (
        [names] if isinstance(names, str) else list(names) for names in (stable, covariates)
    )
    if (after is not None) + mirror + (by is not None) != 1:
        raise UsageError("compare takes two scans, or one scan and --mirror, or a manifest and --by.")
    if unknown := [region for region in stable if region not in REGIONS]:
        raise UsageError(f"there is no region {unknown[0]!r}. Choose from: {', '.join(REGIONS)}.")
    if (covariates and by is None) or (stable and by is not None):
        raise UsageError("covariates go with groups, and stable regions with the scans of one person.")
    if permutations < 1:
        raise UsageError(f"permutations must be at least 1, not {permutations}.")
    recordings = [] if by is None else read_manifest(before)
    inputs = [before, after, *(recording.path for recording in recordings)]
    kinds = {f"comparison{suffix}": "comparison" for suffix in (".csv", ".png", ".ply", ".npz")}
    result: Comparison | GroupComparison
    with _claim_folder(output, kinds, inputs, overwrite) as files:
        if by is None:
            first = open_scan(one_scan(before))
            result = compare_scans(first, None if mirror else open_scan(one_scan(after)), stable)
            arrays = {"volumes": result.volumes, "transform": result.transform}
        else:
            fits = open_each([recording.path for recording in recordings], jobs, scheduler, progress)
            result = _compare_groups(recordings, fits, by, covariates, permutations, on_problem)
            arrays = {"p_values": result.p_values}
        if files:
            table, picture, mesh, archive = files
            write_dataframe(table, result.table)
            write_picture(picture, result.picture)
            write_mesh(mesh, result.mesh)
            arrays |= {"displacement": result.displacement, "signed_distance": result.signed_distance}
            _write_arrays(
                archive, arrays | {"vertices": result.mesh.vertices, "triangles": result.mesh.triangles}
            )
    return result


def _compare_groups(
    recordings: Sequence[Recording],
    fits: Iterable[Registration | InputError],
    by: str,
    covariates: Sequence[str],
    permutations: int,
    on_problem: OnProblem,
) -> GroupComparison:
    groups = _column(recordings, by)
    if len(names := dict.fromkeys(groups)) != 2:
        raise UsageError(
            f"the column {by!r} must hold two groups, and has {len(names)}: {', '.join(list(names)[:6])}."
        )
    design = np.hstack(
        [np.zeros((len(groups), 0)), *(_covariate(_column(recordings, name), name) for name in covariates)]
    )
    subjects = [r.subject or r.path.resolve() for r in recordings]
    rows: list[int] = []
    sample = Sample.superimpose(successes(fits, rows, on_problem))
    return compare_groups(
        sample, [groups[row] for row in rows], [subjects[row] for row in rows], design[rows], permutations
    )


def _column(recordings: Sequence[Recording], name: str) -> list[str]:
    cells = [{"subject": r.subject, "label": r.label, **r.columns} for r in recordings]
    if name not in cells[0] or not any(row[name] for row in cells):
        known = [key for key in cells[0] if any(row[key] for row in cells)]
        raise UsageError(f"the manifest has no column {name!r}. It has: {', '.join(['path', *known])}.")
    values = [(row[name] or "").strip() for row in cells]
    for recording, value in zip(recordings, values, strict=True):
        if is_placeholder(value) and value.casefold() != "none":
            raise UsageError(f"the manifest gives no {name} for {recording.source}.")
    return values


def _covariate(cells: Sequence[str], name: str) -> Floats:
    """Return one column for numbers, or one for each category but the first."""
    import pandas as pd

    numbers = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce").to_numpy(float)
    if np.isfinite(numbers).all():
        return np.asarray(numbers - numbers.mean())[:, None]
    if np.isfinite(numbers).mean() > 0.5:
        raise UsageError(
            f"the column {name!r} holds numbers, but also {cells[int(np.isfinite(numbers).argmin())]!r}."
        )
    return np.asarray(np.array(cells)[:, None] == np.unique(cells)[1:], float)


def pca(
    scans: Scans,
    output: PathLike | None = None,
    *,
    components: int = 20,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    on_problem: OnProblem = warn_of_problem,
    progress: Progress | None = None,
) -> PrincipalComponents:
    """Find the mean shape of some faces, and its principal components. Filled-in vertices do not count.

    Parameters
    ----------
    scans
        A folder that `mien.register` wrote, or scans and registrations. At least three are needed.
    output
        A folder for `scores.csv`, `variance.csv`, `mean.ply`, `components.npz`, and pictures of the mean
        and of the first five components.
    components
        The most components to keep.
    jobs, scheduler, overwrite, on_problem, progress
        As for `mien.register`.

    Returns
    -------
    PrincipalComponents
        The `mean`, the `components`, and each face's `scores`.

    Examples
    --------
    >>> fits = [mien.register(mien.sample_scan(f"{i}.ply", person=i)) for i in range(3)]
    >>> mien.pca(fits).components.shape
    (2, 12134, 3)
    """
    import pandas as pd

    if components < 1:
        raise UsageError(f"components must be at least 1, not {components}.")
    listed, rows = scans_in(scans), list[int]()
    names = ["scores.csv", "variance.csv", "mean.ply", "components.npz", "mean.png"]
    names += [f"PC{number}.png" for number in range(1, _PICTURED_COMPONENTS + 1)]
    with _claim_folder(output, dict.fromkeys(names, "principal components"), listed, overwrite) as files:
        sample = Sample.superimpose(successes(open_each(listed, jobs, scheduler, progress), rows, on_problem))
        result = principal_components(sample, [source_of(listed[row]) for row in rows], components)
        if files:
            scores, variance, mean, archive, portrait, *pictures = files
            write_dataframe(scores, result.scores)
            shares = {"deviation": result.deviations, "explained": result.explained}
            write_dataframe(variance, pd.DataFrame({"component": result.scores.columns[2:], **shares}))
            write_mesh(mean, result.mesh)
            _write_arrays(
                archive,
                {name: getattr(result, name) for name in ("mean", "components", "deviations", "triangles")},
            )
            write_picture(portrait, draw_views(result.mesh.moved(result.mesh.vertices / result.unit)))
            for index, file in enumerate(pictures):
                if index < len(result.components):
                    write_picture(file, result.picture(index))
                elif result_kind(file) == "principal components":  # of an earlier run, which had more
                    file.unlink()
    return result


def anthropometry(
    scans: Scans,
    output: PathLike | None = None,
    *,
    points: "Points | None" = None,
    placed_on: Scan | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    on_problem: OnProblem = warn_of_problem,
    progress: Progress | None = None,
) -> "DataFrame":
    """Locate the named landmarks of anthropometry on each face, and measure the distances between them.

    Parameters
    ----------
    scans
        A folder that `mien.register` wrote, or scans and registrations.
    output
        A folder for `anthropometry.csv`, `landmarks.tps` for geomorph, and a `NAME.mrk.json` for each scan,
        for SlicerMorph.
    points
        Your own points, to carry to every face: a file, a mapping from names to positions, or an array.
    placed_on
        The scan, or its registration, on which those points were placed.
    jobs, scheduler, overwrite, on_problem, progress
        As for `mien.register`.

    Returns
    -------
    pandas.DataFrame
        A row for each face: `source`, distances such as `nose_width`, and coordinates such as `prn_x`, in
        the scan's own units and axes. What the scan does not show is NaN.

    Examples
    --------
    >>> table = mien.anthropometry(mien.sample_scan("face.ply"))
    >>> bool(45 < table.mouth_width[0] < 55)
    True
    """
    import pandas as pd

    if (points is None) != (placed_on is None):
        raise UsageError("your own points need the scan on which they were placed: give both, or neither.")
    listed, rows = scans_in(scans), list[int]()
    names = names_of(listed)
    kinds = dict.fromkeys(
        ["anthropometry.csv", "landmarks.tps", *(f"{name}.mrk.json" for name in names)], "anthropometry"
    )
    with _claim_folder(output, kinds, [*listed, points, placed_on], overwrite) as files:
        own = (
            {}
            if points is None
            else UserLandmarks.from_any(points).rows(open_registration(one_scan(placed_on)))
        )
        fits = successes(open_each(listed, jobs, scheduler, progress), rows, on_problem)
        faces = [named_points(fit, own) for fit in fits]
        if not faces:
            raise MienError("none of the scans could be registered.")
        table = pd.DataFrame(
            {"source": source_of(listed[row])}
            | {name: np.linalg.norm(face[a] - face[b]) for name, (a, b) in DISTANCES.items()}
            | {
                f"{name}_{axis}": value
                for name in face
                for axis, value in zip("xyz", face[name], strict=True)
            }
            for row, face in zip(rows, faces, strict=True)
        )
        if files:
            write_dataframe(files[0], table)
            write_tps(
                files[1],
                {names[row]: np.array(list(face.values())) for row, face in zip(rows, faces, strict=True)},
            )
            for row, face in zip(rows, faces, strict=True):
                write_markups(files[2 + row], face)
    return table


@contextmanager
def _claim_folder(
    folder: PathLike | None, kinds: Mapping[str, str], inputs: Iterable[object], overwrite: bool
) -> Iterator[list[Path]]:
    """Claim the named files in `folder`, and yield their paths. With no folder, there are none."""
    if folder is not None and Path(folder).exists() and not Path(folder).is_dir():
        raise UsageError(f"{folder} is a file. Name a folder for the results.")
    outputs = [] if folder is None else [(Path(folder) / name, kind) for name, kind in kinds.items()]
    with claim(outputs, inputs, overwrite=overwrite, folder=folder):
        yield [file for file, _ in outputs]


def _write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with whole_file(path) as draft:
        np.savez(draft, **arrays)
