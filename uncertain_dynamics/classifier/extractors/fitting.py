"""Feature extractors. Each is trained once, on the initial data, and then stays fixed."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from uncertain_dynamics.checkpoints.archive import stored_array
from uncertain_dynamics.checkpoints.codec import State
from uncertain_dynamics.classifier.scaling import Frame
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError

BUILT_IN = ("pca", "vae")


class Transformer(Protocol):
    """Any fitted object that maps rows, (n, d), to features, (n, k)."""

    def transform(self, inputs: Any, /) -> Any: ...


class Encoder(NamedTuple):
    """Standardisation, then affine layers with tanh between: one for PCA, two for the VAE."""

    frame: Frame
    layers: list[tuple[Floats, Floats]]

    def transform(self, inputs: Floats) -> Floats:
        """Return the features, (n, components), of rows, (n, d)."""
        values = self.frame.standardise(inputs)
        for depth, (weights, biases) in enumerate(self.layers):
            values = (np.tanh(values) if depth else values) @ weights + biases
        return values

    def state(self) -> State:
        """Return everything that `stored` needs."""
        layers = [{"weights": weights, "biases": biases} for weights, biases in self.layers]
        return {"frame": self.frame._asdict(), "layers": layers}

    @classmethod
    def stored(cls, state: State, n_features: int) -> "Encoder":
        """Return the encoder of a checkpoint."""
        layers, width = [], n_features
        for layer in state["layers"]:
            weights = stored_array(layer, "weights", width, None)
            width = weights.shape[1]
            layers.append((weights, stored_array(layer, "biases", width)))
        return cls(Frame.stored(state["frame"], n_features), layers)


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

        return Encoder(frame, train_vae(standard, components, seed))
    _, lengths, axes = np.linalg.svd(standard, full_matrices=False)
    # Beyond the data's rank a component is rounding error, which later scaling would magnify.
    weights = (axes * (lengths > 1e-9 * lengths[0])[:, None])[:components].T
    return Encoder(frame, [(np.ascontiguousarray(weights), np.zeros(components))])
