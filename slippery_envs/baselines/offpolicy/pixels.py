"""Learning from images: DrQ-v2's convolutional encoder and its random shifts."""

import itertools

import jax
import jax.numpy as jnp

from slippery_envs.baselines.activations import relu
from slippery_envs.baselines.mlp import Params
from slippery_envs.errors import SlipperyError

CHANNELS, KERNEL, STRIDES = 32, 3, (2, 1, 1, 1)
LEAST_SIDE = 15  # leaves one position after the last convolution


def is_image(example: jax.ShapeDtypeStruct) -> bool:
    return example.dtype == jnp.uint8 and len(example.shape) in (3, 4)


def has_channels_last(shape: tuple[int, ...]) -> bool:
    """Of three axes the channels are taken to be the shorter end, as in Stable-Baselines3."""
    return len(shape) == 3 and shape[-1] < shape[0]


def channels_last(images: jax.Array) -> jax.Array:
    """A batch of (height, width, channels), (channels, height, width) or (frames, height, width, channels)."""
    if has_channels_last(images.shape[1:]):
        return images
    moved = jnp.moveaxis(images, 1, 3)
    return moved.reshape(*moved.shape[:3], -1)


def shifted(images: jax.Array, most: int, key: jax.Array) -> jax.Array:
    """Move each image by up to `most` pixels along each axis, all its channels alike, repeating the edges."""
    padded = jnp.pad(images, ((0, 0), (most, most), (most, most), (0, 0)), mode="edge")
    corners = jax.random.randint(key, (len(images), 2), 0, 2 * most + 1)
    return jax.vmap(lambda image, corner: jax.lax.dynamic_slice(image, (*corner, 0), images.shape[1:]))(padded, corners)


def init_encoder(key: jax.Array, shape: tuple[int, ...]) -> Params:
    height, width, channels = shape
    if min(height, width) < LEAST_SIDE:
        raise SlipperyError(f"The encoder needs images of at least {LEAST_SIDE} x {LEAST_SIDE}, not {height} x {width}")
    draw, inputs = jax.nn.initializers.he_normal(), [channels] + [CHANNELS] * (len(STRIDES) - 1)
    return [
        {"weights": draw(key, (KERNEL, KERNEL, size, CHANNELS)), "bias": jnp.zeros(CHANNELS)}
        for key, size in zip(jax.random.split(key, len(inputs)), inputs, strict=True)
    ]


def encode(params: Params, images: jax.Array) -> jax.Array:
    x, convolve = images / 255.0 - 0.5, _by_patches if jax.default_backend() == "cpu" else _by_convolution
    for layer, stride in zip(params, STRIDES, strict=True):
        x = relu(convolve(x, layer["weights"], stride) + layer["bias"])
    return x.reshape(len(x), -1)


def _by_convolution(x: jax.Array, weights: jax.Array, stride: int) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, weights, (stride, stride), "VALID", dimension_numbers=layout)


def _by_patches(x: jax.Array, weights: jax.Array, stride: int) -> jax.Array:
    """The same as one matrix product. Inside a loop, XLA's CPU code for a convolution's gradient is far slower."""
    size, height, width, channels = x.shape
    views = [
        jax.lax.slice(
            x, (0, i, j, 0), (size, i + height - KERNEL + 1, j + width - KERNEL + 1, channels), (1, stride, stride, 1)
        )
        for i, j in itertools.product(range(KERNEL), repeat=2)
    ]
    patches = jnp.concatenate(views, axis=-1)
    return (patches.reshape(-1, patches.shape[-1]) @ weights.reshape(-1, CHANNELS)).reshape(*patches.shape[:3], -1)
