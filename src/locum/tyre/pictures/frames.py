"""A row as a figure, and several as an animation."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from locum.progress import progress
from locum.report.page import literal, new_figure
from locum.tyre.pictures import drawing
from locum.tyre.pictures.snapshot import Frame, outline


def painter(frames: Sequence[Frame], name: str) -> Callable[[Frame], Any]:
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


def animation(frames: Sequence[Frame], name: str) -> bytes:
    """A GIF file."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    paint, images = painter(frames, name), []
    with progress("Drawing", len(frames)) as advance:
        for frame in frames:
            canvas = FigureCanvasAgg(paint(frame))
            canvas.figure.set_dpi(80)
            canvas.draw()
            images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize())
            advance(1)
    images[0].save(file := io.BytesIO(), "GIF", save_all=True, append_images=images[1:], duration=80, loop=0)
    return file.getvalue()
