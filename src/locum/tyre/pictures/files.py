"""Write a solution, or a dataset's rows beside a model's, as a picture, an animation or files for ParaView."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from locum.data.dataset import Dataset, open_dataset
from locum.errors import LocumError, unknown
from locum.folders import PathLike, replacing
from locum.models.scalers import take
from locum.models.trained import RECORD, load_model, train
from locum.progress import progress
from locum.report.page import literal, new_figure
from locum.tyre.pictures import drawing
from locum.tyre.pictures.snapshot import Snapshot, caption, outline
from locum.tyre.solution import Solution
from locum.tyre.system import Tyre

PICTURES, SERIES = (".png", ".svg", ".pdf"), (".gif", ".pvd")
DEFAULT_FRAMES, MOST_FRAMES = 60, 2000


class Frame(NamedTuple):
    row: int
    caption: str
    truth: Snapshot
    predicted: list[Snapshot]  # none or one


def show(
    source: Solution | PathLike | Dataset,
    out: PathLike,
    *,
    model: Any = None,
    split: str = "test",
    row: int = 0,
    rows: int = DEFAULT_FRAMES,
) -> Path:
    """The suffix of `out` chooses: one `row` as .png, .svg, .pdf or .vtu, or `rows` from there on as .gif or .pvd.

    With a dataset, `model` (a built-in name, a saved model's folder or a fitted model) is shown beside the truth.
    """
    path = Path(out).expanduser()
    suffix = path.suffix.lower()
    if suffix not in (known := (*PICTURES, ".vtu", *SERIES)):
        raise unknown("kind of file", suffix, known)
    for taken in [path] + [path.with_suffix("")] * (suffix == ".pvd"):
        if taken.exists():
            raise LocumError(f"{taken} exists. Nothing was written. Give another name, or delete it.")
    if not 0 < rows <= MOST_FRAMES:
        raise LocumError(f"rows is {rows:,}, but must be between 1 and {MOST_FRAMES:,}.")
    count = rows if suffix in SERIES else 1
    if not isinstance(source, Solution):
        name, frames = _stored_frames(open_dataset(source), model, split, row, count)
    elif model is None:
        fields = {"displacement": source.field, "traction": source["traction"]}
        chosen = _solved(source.converged, row, count)
        name, frames = (
            "",
            [Frame(k, f"row {k}", Snapshot.of(source.mesh, source.material, fields, k), []) for k in chosen],
        )
    else:
        raise LocumError("A model is shown on a dataset's rows, not on a solution. Give the dataset's folder.")
    with replacing(path) as unfinished:
        if suffix == ".vtu":
            _write_vtu(frames[0], unfinished)
        elif suffix == ".pvd":
            _write_series(frames, path.with_suffix(""), unfinished)
        elif suffix == ".gif":
            _write_animation(frames, name, unfinished)
        else:
            _painter(frames, name)(frames[0]).savefig(unfinished, format=suffix[1:], dpi=150)
    return path


def _solved(is_solved: np.ndarray, first: int, count: int) -> list[int]:
    if not 0 <= first < len(is_solved):
        raise LocumError(f"There is no row {first}. Give one from 0 to {len(is_solved) - 1}.")
    if not is_solved[first : first + count].any():
        raise LocumError(f"Row {first} did not converge, so there is nothing to show. Give another.")
    return (first + np.flatnonzero(is_solved[first : first + count])).tolist()


def _stored_frames(data: Dataset, model: Any, split: str, first: int, count: int) -> tuple[str, list[Frame]]:
    if not isinstance(tyre := data.system, Tyre):
        raise LocumError(f"{data.folder} holds {data.benchmark.name}, which has no tyre. Give a tyre dataset.")
    if split not in data:
        raise unknown("split", split, data)
    stored = data[split]
    rows = _solved(np.ones(stored.rows, bool) if stored.is_solved is None else stored.is_solved, first, count)
    name, fields = "", [take(stored, np.array(rows))]
    if model is not None:
        if not hasattr(model, "predict"):
            saved = [
                folder for folder in (Path(model), data.folder.parent / "models" / model) if (folder / RECORD).is_file()
            ]
            model = load_model(saved[0], data) if saved else train(str(model), data)
        name = getattr(model, "name", type(model).__name__)
        fields.append(dict(model.predict({key: fields[0][key] for key in data.benchmark.inputs})))
    if any("displacement" not in own for own in fields):
        raise LocumError("There is no `displacement` to show. Give a model and a dataset that have it.")
    frames = []
    for k, row in enumerate(rows):
        truth, *predicted = (Snapshot.of(tyre.mesh, tyre.material(fields[0]), own, k) for own in fields)
        frames.append(Frame(row, caption(tyre, fields[0], k), truth, predicted))
    return name, frames


def _painter(frames: Sequence[Frame], name: str) -> Callable[[Frame], Any]:
    """Draws any of the frames, all on the same scales."""
    scale = drawing.stress_scale(max(frame.truth.stress.max() for frame in frames))
    known = [frame.truth.traction for frame in frames if frame.truth.traction is not None]

    def paint(frame: Frame) -> Any:
        own, figure = outline(frame.truth, frame.predicted, whole=True), new_figure(10.5, 6.2 if name else 4.6)
        figure.suptitle(literal(frame.caption), size=11)
        tyres, curves = figure.subfigures(2, 1, height_ratios=(2, 1)) if name else figure.subfigures(1, 2)
        if name:
            drawing.side_by_side(tyres, {name: own}, scale)
        else:
            axes = tyres.subplots()
            tyres.colorbar(drawing.paint_stress(axes, own, 0, scale), ax=axes, shrink=0.8, label=drawing.STRESS_LABEL)
        if known:
            panels = curves.subplots(1, 2) if name else curves.subplots(2, 1)
            drawing.tractions(panels, {name: own})
            for axes, values in zip(panels, np.transpose(known)[::-1], strict=True):
                axes.update_datalim(np.c_[[-0.55, 0.55] * np.array(own["radius"]), [values.min(), values.max()]])
                axes.autoscale_view()
            if name:
                panels[0].legend(frameon=False)
        return figure

    return paint


def _write_animation(frames: Sequence[Frame], name: str, path: Path) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    paint, images = _painter(frames, name), []
    with progress("Drawing", len(frames)) as advance:
        for frame in frames:
            canvas = FigureCanvasAgg(paint(frame))
            canvas.figure.set_dpi(80)
            canvas.draw()
            images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize())
            advance(1)
    images[0].save(path, "GIF", save_all=True, append_images=images[1:], duration=80, loop=0)


def _write_vtu(frame: Frame, path: Path) -> None:
    """The undeformed mesh. In ParaView, Warp By Vector on `displacement` deforms it."""
    import meshio

    def in_space(vectors: np.ndarray) -> np.ndarray:
        return np.pad(vectors, ((0, 0), (0, 1)))

    mesh = frame.truth.mesh
    data: dict[str, np.ndarray] = {}
    for prefix, own in zip(("", "predicted_"), (frame.truth, *frame.predicted), strict=False):
        data |= {f"{prefix}displacement": in_space(own.displacement), f"{prefix}von_mises": own.stress}
        if own.traction is not None:
            data[f"{prefix}traction"] = np.zeros((len(mesh.points), 3))
            data[f"{prefix}traction"][mesh.contact.nodes, :2] = mesh.contact.spread @ own.traction
    if frame.predicted:
        data["error"] = data["predicted_displacement"] - data["displacement"]
    meshio.Mesh(in_space(mesh.points), [("triangle6", mesh.cells)], data).write(path, "vtu")


def _write_series(frames: Sequence[Frame], folder: Path, path: Path) -> None:
    folder.mkdir(parents=True)
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for frame in frames:
        _write_vtu(frame, folder / f"{frame.row:05}.vtu")
        ElementTree.SubElement(collection, "DataSet", timestep=str(frame.row), file=f"{folder.name}/{frame.row:05}.vtu")
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)
