"""Appendix C: how each strategy fills its buffer while a sine is served from left to right."""

import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.interface import Prediction
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.plotting import panels_of
from uncertain_dynamics.evaluation.report import Picture, ResultsPage, Table
from uncertain_dynamics.evaluation.studies.figures import colour
from uncertain_dynamics.evaluation.studies.outcomes import mean_and_spread

_X = np.linspace(-math.pi, math.pi, 120)[:, None]
_NO_THRUST = np.empty((len(_X), 0))
# The thesis gives no settings for this example. All strategies share these; p and t stay theirs.
_BUFFER_SIZE = 15
_NETWORK: dict[str, Any] = {
    "hidden_layers": 2,
    "units": 32,
    "learning_rate": 3e-3,
    "batch_size": 4,
    "patience": 9,
}
_ROWS_PER_FRAME = 4


class _Moment(NamedTuple):
    points_used: int
    stored: Floats
    prediction: Prediction


def sine_report(methods: Sequence[str], seeds: int) -> ResultsPage:
    """Score each strategy over the seeds, and animate the first seed."""
    rows, films = [], {}
    for method in methods:
        runs = [_learn(method, seed) for seed in range(seeds)]
        films[method], ends = runs[0], [run[-1] for run in runs]
        errors = [scores.mse(np.sin(_X), end.prediction.mean) for end in ends]
        rows.append(
            {"method": method}
            | mean_and_spread("points_used", [end.points_used for end in ends])
            | mean_and_spread("final_mse", errors)
        )
    facts = {"study": "sine", "seeds": seeds, "points": len(_X), "buffer_size": _BUFFER_SIZE}
    table = Table("summary", rows, "Mean ± standard deviation over seeds, on the whole period.")
    return ResultsPage("The sine example (Appendix C)", facts, [table], _animate(films))


def _learn(method: str, seed: int) -> list[_Moment]:
    learner = DynamicsLearner(
        1, 0, 0, method, seed, axes=None, buffer_size=_BUFFER_SIZE, **_NETWORK
    )
    moments, accepted = [], 0
    for x, thrust in zip(_X, _NO_THRUST, strict=True):
        accepted += learner.learn_one(x, thrust, np.sin(x)).accepted
        prediction = learner.predict(_X, _NO_THRUST)
        moments.append(_Moment(accepted - _BUFFER_SIZE, learner.stored, prediction))
    return moments


def _animate(films: dict[str, list[_Moment]]) -> list[Picture]:
    figure, panels = panels_of(len(films), 3, 3, 2.1, ylim=(-2, 2))
    canvas: Any = FigureCanvasAgg(figure)
    for panel, method in zip(panels, films, strict=True):
        panel.set_title(method)
        panel.plot(_X, np.sin(_X), color="0.7", linewidth=1)
    canvas.draw()
    background, frames = canvas.copy_from_bbox(figure.bbox), []
    for row in reversed(range(len(_X) - 1, _BUFFER_SIZE - 2, -_ROWS_PER_FRAME)):
        canvas.restore_region(background)
        for panel, method in zip(panels, films, strict=True):
            _, stored, prediction = films[method][row]
            mean, margin = prediction.mean[:, 0], 2 * prediction.epistemic_std[:, 0]
            tint: dict[str, Any] = {"color": colour(method)}
            for artist in (
                panel.fill_between(_X[:, 0], mean - margin, mean + margin, alpha=0.25, **tint),
                *panel.plot(_X, mean, **tint),
                *panel.plot(stored, np.sin(stored), "k."),
                panel.axvline(_X[row, 0], color="0.4", linestyle=":"),
            ):
                panel.draw_artist(artist)
                artist.remove()
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    film, still = io.BytesIO(), io.BytesIO()
    milliseconds = [200] * (len(frames) - 1) + [2500]
    frames[0].save(
        film, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
    )
    frames[-1].save(still, "PNG")
    caption = (
        "Dots are the buffer, the band is two standard deviations of the ensemble, and the dotted "
        "line is the point being served."
    )
    return [
        Picture("animation.gif", caption, film.getvalue()),
        Picture("last_frame.png", "After the whole period.", still.getvalue()),
    ]
