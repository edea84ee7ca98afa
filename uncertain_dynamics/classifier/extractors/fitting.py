"""Feature extractors. Each is trained once, on the initial data, and then stays fixed."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.classifier.scaling import Frame
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError

BUILT_IN = ("pca", "vae")


class Transformer(Protocol):
    """Any fitted object that maps rows, (n, d), to features, (n, k)."""

    def transform(self, inputs: Any, /) -> Any: ...


class Layer(NamedTuple):
    """An affine map."""

    weights: Annotated[Floats, shaped(None, None)]
    biases: Annotated[Floats, shaped(None)]


@dataclass(frozen=True)
class Encoder:
    """Standardisation, then affine layers with tanh between: one for PCA, two for the VAE."""

    frame: Frame
    layers: list[Layer]

    def __post_init__(self) -> None:
        self.transform(self.frame.centre[None])  # It raises unless the layers fit together.

    def transform(self, inputs: Floats) -> Floats:
        """Return the features, (n, components), of rows, (n, d)."""
        values = self.frame.standardise(inputs)
        for depth, (weights, biases) in enumerate(self.layers):
            values = (np.tanh(values) if depth else values) @ weights + biases
        return values


def train_encoder(name: str, inputs: Floats, components: int, seed: int) -> Encoder:
    """Train `pca` or `vae` on rows, (n, d). It gives `components` features, and at most d."""
    components = min(components, inputs.shape[1])
    frame = Frame.of(inputs.mean(axis=0), inputs.std(axis=0))
    if len(inputs) <= components or not frame.scale.any():
        raise InputError(
            f"the {name} extractor needs more than {components} rows that differ; "
            "give them to fit_features first"
        )
    standard = frame.standardise(inputs)
    if name == "vae":
        from uncertain_dynamics.classifier.extractors.vae import train_vae

        return Encoder(frame, [Layer(*each) for each in train_vae(standard, components, seed)])
    _, lengths, axes = np.linalg.svd(standard, full_matrices=False)
    # Beyond the data's rank a component is rounding error, which later scaling would magnify.
    weights = (axes * (lengths > 1e-9 * lengths[0])[:, None])[:components].T
    return Encoder(frame, [Layer(np.ascontiguousarray(weights), np.zeros(components))])
