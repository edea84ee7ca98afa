"""The learnt mean as torch modules, which TorchScript and `torch.export` both accept."""

import torch

from uncertain_dynamics.dynamics.adaptive.posterior import Posterior
from uncertain_dynamics.dynamics.ensemble.networks import Networks
from uncertain_dynamics.dynamics.ranges import REACH


class Dynamics(torch.nn.Module):
    """(velocity, thrust[, context]) -> acceleration, with any leading axes, in their dtype."""

    def __init__(self, mean: torch.nn.Module) -> None:
        super().__init__()
        self.mean = mean

    def forward(
        self, velocity: torch.Tensor, thrust: torch.Tensor, context: torch.Tensor | None = None
    ) -> torch.Tensor:
        inputs = torch.cat([velocity, thrust], dim=-1)
        if context is not None:
            inputs = torch.cat([inputs, context], dim=-1)
        rows: torch.Tensor = self.mean(inputs.reshape(-1, inputs.shape[-1]))
        return rows.reshape(velocity.shape).to(velocity.dtype)


class _Constants(torch.nn.Module):
    def __init__(self, **arrays: object) -> None:
        super().__init__()
        for name, values in arrays.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64))


class _Layer(_Constants):
    weights: torch.Tensor
    biases: torch.Tensor

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return values @ self.weights + self.biases


class NetworksMean(_Constants):
    """The mean of `Networks.predict`: (n, inputs) -> (n, outputs)."""

    input_centre: torch.Tensor
    input_spread: torch.Tensor
    output_centre: torch.Tensor
    output_spread: torch.Tensor

    def __init__(self, networks: Networks) -> None:
        super().__init__(
            input_centre=networks.inputs.centre,
            input_spread=networks.inputs.spread,
            output_centre=networks.outputs.centre,
            output_spread=networks.outputs.spread,
        )
        layers: list[torch.nn.Module] = []
        for weights, biases in networks.ensemble.layers():
            layers += [_Layer(weights=weights, biases=biases[:, None]), torch.nn.ReLU()]
        self.layers = torch.nn.Sequential(*layers[:-1])

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        scaled = (inputs.to(self.input_centre.dtype) - self.input_centre) / self.input_spread
        members: torch.Tensor = self.layers(scaled)
        return members.mean(dim=0) * self.output_spread + self.output_centre


class PosteriorMean(_Constants):
    """The mean of `Posterior.predict`: (n, inputs) -> (n, outputs)."""

    centre: torch.Tensor
    spread: torch.Tensor
    slopes: torch.Tensor
    offsets: torch.Tensor
    absolute: torch.Tensor
    points: torch.Tensor
    rates: torch.Tensor
    weights: torch.Tensor

    def __init__(self, posterior: Posterior) -> None:
        basis = posterior.basis
        super().__init__(
            centre=basis.centre,
            spread=basis.spread,
            **basis.terms._asdict(),
            points=basis.scaled_points,
            rates=basis.rates,
            weights=posterior.weights,
        )
        self.reach = REACH

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        scaled = (inputs.to(self.centre.dtype) - self.centre) / self.spread
        scaled = scaled.clamp(-self.reach, self.reach)
        factors = scaled @ self.slopes + self.offsets
        terms = factors[0] * torch.where(self.absolute > 0, factors[1].abs(), factors[1])
        norms = (scaled**2 @ self.rates)[:, None] + self.points**2 @ self.rates
        kernel = 1 / (1 + norms - 2 * (scaled * self.rates) @ self.points.T)
        return torch.cat([terms, kernel], dim=1) @ self.weights
