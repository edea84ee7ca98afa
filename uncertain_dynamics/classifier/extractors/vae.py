"""A variational autoencoder (Kingma & Welling, 2013), of which the encoder's mean is kept."""

import torch

from uncertain_dynamics.classifier.torch_threads import one_torch_thread
from uncertain_dynamics.core.arrays import Floats

_HIDDEN_UNITS = 64
_STEPS = 600
_BATCH_ROWS = 128
_LEARNING_RATE = 5e-3
_NOISE_VARIANCE = 0.1  # Of a standardised input. At 1 the latents would be left unused.

_Layer = tuple[torch.Tensor, torch.Tensor]


@one_torch_thread()
def train_vae(standard: Floats, components: int, seed: int) -> list[tuple[Floats, Floats]]:
    """Return the weights and biases of the encoder's two layers, for standardised rows (n, d)."""
    # torch.nn's layers would draw from the global generator, which belongs to the caller.
    generator = torch.Generator().manual_seed(seed % 2**63)
    data = torch.from_numpy(standard)

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator, dtype=data.dtype, device=data.device)

    def network(inputs: int, outputs: int) -> list[_Layer]:
        return [
            ((normal(rows, columns) / rows**0.5).requires_grad_(), _zeros(data, columns))
            for rows, columns in ((inputs, _HIDDEN_UNITS), (_HIDDEN_UNITS, outputs))
        ]

    encoder, decoder = network(data.shape[1], 2 * components), network(components, data.shape[1])
    parameters = [tensor for layer in encoder + decoder for tensor in layer]
    optimiser = torch.optim.Adam(parameters, lr=_LEARNING_RATE)
    with torch.enable_grad():
        for _ in range(_STEPS):
            rows = torch.randint(len(data), (_BATCH_ROWS,), generator=generator, device=data.device)
            mean, log_variance = _apply(encoder, data[rows]).chunk(2, dim=1)
            latent = mean + (log_variance / 2).exp() * normal(*mean.shape)
            error = (_apply(decoder, latent) - data[rows]).square().sum() / _NOISE_VARIANCE
            divergence = (mean.square() + log_variance.exp() - log_variance).sum()
            optimiser.zero_grad()
            torch.autograd.backward((error + divergence) / (2 * _BATCH_ROWS))
            optimiser.step()
    hidden, output = ([tensor.detach().numpy() for tensor in layer] for layer in encoder)
    return [(hidden[0], hidden[1]), (output[0][:, :components].copy(), output[1][:components])]


def _zeros(like: torch.Tensor, size: int) -> torch.Tensor:
    return like.new_zeros(size, requires_grad=True)


def _apply(layers: list[_Layer], inputs: torch.Tensor) -> torch.Tensor:
    (first, first_biases), (second, second_biases) = layers
    return torch.tanh(inputs @ first + first_biases) @ second + second_biases
