"""One Gaussian for each windowed block: Bhalerao and Wilson's Eq. 1 to 8.

The window is a Gaussian too, so a fit is the product of the structure and the window, and
subtracting the window's precision matrix takes it out exactly.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from threading import Event

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from voxbayes.errors import CancelledError
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs, thread_count, thread_map
from voxbayes.vessels.pyramid import Level

SMALLEST_BLOCK = 8
"""In units. Each larger size is twice the last, and is fitted on a grid twice as coarse."""
_ROUNDS = 10
_CHUNK = 512
_PAIRS = ((0, 0, 0, 1, 1, 2), (0, 1, 2, 1, 2, 2))  # the six entries of a symmetric matrix
_SYMMETRIC = ((0, 1, 2), (1, 3, 4), (2, 4, 5))
CORNERS = np.array(list(product((0, 1), repeat=3)))


@dataclass(frozen=True, eq=False)
class Lattice:
    """The blocks of one size, which overlap by half. Block (0, 0, 0) is centred on the corner."""

    level: Level
    size: float

    @property
    def window(self) -> float:
        """The window's deviation."""
        return self.size / 4

    @cached_property
    def stride(self) -> np.ndarray:
        """Samples from one block to the next."""
        return np.maximum(self.size / 2 / self.level.step + 0.2, 1).astype(int)

    @cached_property
    def sides(self) -> np.ndarray:
        halves = np.maximum(self.size / 2 / self.level.step + 0.7, 2).astype(int)
        return np.where(self.level.spanned, 2 * halves, 1)

    @cached_property
    def shape(self) -> np.ndarray:
        return -(-np.array(self.level.values.shape) // self.stride) * self.level.spanned + 1

    @cached_property
    def offsets(self) -> list[np.ndarray]:
        """Of a block's samples from its centre, along each axis."""
        return [
            (np.arange(n) - (n - 1) / 2) * h
            for n, h in zip(self.sides, self.level.step, strict=True)
        ]

    @property
    def overlap(self) -> float:
        """The sum of all windows at a point, which is the same everywhere to within 5%."""
        each = np.sqrt(2 * np.pi) * self.window / (self.stride * self.level.step)
        return float(np.prod(np.maximum(each, 1)[self.level.spanned]))

    def centres(self, blocks: np.ndarray) -> np.ndarray:
        return (
            self.level.origin + (blocks * self.stride - 0.5) * self.level.step * self.level.spanned
        )

    def below(self, points: np.ndarray) -> np.ndarray:
        """For each point, the first of the blocks whose centres surround it."""
        places = (points - self.centres(np.zeros(3))) / (self.stride * self.level.step)
        return np.clip(places.astype(int), 0, np.maximum(self.shape - 2, 0))

    def around(self, points: np.ndarray) -> np.ndarray:
        """The blocks (n, 3) whose windows hold any of the points."""
        chosen = np.zeros(self.shape, bool)
        chosen[tuple(self.below(points).T)] = True
        firsts = np.argwhere(chosen)
        for corner in CORNERS * self.level.spanned:
            chosen[tuple((firsts + corner).T)] = True
        return np.argwhere(chosen)


@dataclass(frozen=True, eq=False)
class BlockFits:
    """The Gaussians of one lattice, in units.

    Attributes:
        blocks: Places in the lattice (n, 3).
        axes: Unit vectors (n, 3, 3), the longest first.
        windowed: Centre, deviations along the axes, and amplitude (n, 7) of the fit itself.
        structure: The same with the window and the grid's blur taken out.
        chi2: The residual's share of the block's energy.
        indices: Line, plane and blob index (n, 3).
    """

    lattice: Lattice
    blocks: np.ndarray
    axes: np.ndarray
    windowed: np.ndarray
    structure: np.ndarray
    chi2: np.ndarray
    indices: np.ndarray


def fit_blocks(
    lattice: Lattice, blocks: np.ndarray, sign: float, cancel: Event | None
) -> BlockFits:
    """Fit `sign` times the image in `blocks`, and drop those that hold no Gaussian."""
    level = lattice.level
    offsets = np.array(np.meshgrid(*lattice.offsets, indexing="ij"), np.float32).reshape(3, -1)
    window = np.exp(-(offsets**2).sum(axis=0) / np.float32(2 * lattice.window**2))
    narrowest = np.where(level.spanned, 0.2 * level.step**2 + level.blur / 2, 1)

    def work(chunk: np.ndarray) -> np.ndarray:
        samples = np.float32(sign) * _gather(lattice, chunk)
        samples -= np.partition(samples, len(window) // 2, axis=1)[:, len(window) // 2, None]
        samples *= window
        fits = np.zeros((len(chunk), 12))
        fits[:, :9] = _fourier_start(samples, lattice)
        _iterate(samples, offsets, window, narrowest, fits)
        return fits

    # A few chunks at a time, so that a job beside this one gets its turns in the pool.
    chunks = [blocks[start : start + _CHUNK] for start in range(0, len(blocks), _CHUNK)]
    done = [np.empty((0, 12))]
    for start in range(0, len(chunks), thread_count()):
        if cancel is not None and cancel.is_set():
            raise CancelledError
        done += thread_map(work, chunks[start : start + thread_count()])
    fits = np.concatenate(done)
    # Noise weighs less on coarse grids, and in a flat block one Gaussian explains much of it.
    worst = 0.85 if lattice.size == SMALLEST_BLOCK and level.ndim == 3 else 0.6
    held = (fits[:, 9] > 0) & (fits[:, 10] < worst * fits[:, 11])
    fits, blocks = fits[held], blocks[held]
    parts = over_slabs(lambda a, b: _unwindow(fits[a:b], lattice), max(len(fits), 1), 4096)
    axes, windowed, structure, indices = map(np.concatenate, zip(*parts, strict=True))
    for gaussians in (windowed, structure):
        gaussians[:, :3] += lattice.centres(blocks)
    return BlockFits(lattice, blocks, axes, windowed, structure, fits[:, 10] / fits[:, 11], indices)


def _gather(lattice: Lattice, blocks: np.ndarray) -> np.ndarray:
    """The blocks' samples, one row each. Past the image's edge, the edge is repeated."""
    values, sides = lattice.level.values, lattice.sides
    firsts = blocks * lattice.stride - sides // 2
    inside = ((firsts >= 0) & (firsts + sides <= values.shape)).all(axis=1)
    samples = np.empty((len(blocks), *sides), np.float32)
    if inside.any():
        samples[inside] = sliding_window_view(values, tuple(sides))[tuple(firsts[inside].T)]
    z, y, x = (
        np.clip(firsts[~inside, axis, None] + np.arange(sides[axis]), 0, values.shape[axis] - 1)
        for axis in range(3)
    )
    samples[~inside] = values[z[:, :, None, None], y[:, None, :, None], x[:, None, None, :]]
    return samples.reshape(len(blocks), -1)


def _fourier_start(samples: np.ndarray, lattice: Lattice) -> np.ndarray:
    """Centre and precision matrix (n, 9) from the spectrum of each windowed block."""
    sides, step = lattice.sides, lattice.level.step
    spectra = fft.rfftn(samples.reshape(-1, *sides), axes=(1, 2, 3))
    frequencies = [np.fft.fftfreq(n, h) for n, h in zip(sides, step, strict=True)]
    frequencies[2] = np.fft.rfftfreq(sides[2], step[2])
    u = 2 * np.pi * np.array(np.meshgrid(*frequencies, indexing="ij"))
    twins = np.where((u[2] == 0) | (u[2] == u[2].max()), 1, 2)  # the half that rfftn leaves out
    moments = twins * np.concatenate([u[list(_PAIRS[0])] * u[list(_PAIRS[1])], [u[0] ** 0]])
    power = (spectra.real**2 + spectra.imag**2).reshape(len(samples), -1)
    tensor = np.einsum("nu,ku->nk", power, moments.reshape(7, -1).astype(np.float32))  # Eq. 6
    start = np.zeros((len(samples), 9))
    start[:, 3:] = 2 * tensor[:, :6] / (tensor[:, 6:] + 1e-30)
    for axis in np.flatnonzero(lattice.level.spanned):  # Eq. 8, with the argument of the sum
        along = np.moveaxis(spectra, axis + 1, 1)
        phase = np.angle((along[:, :-1] * along[:, 1:].conj()).sum(axis=(1, 2, 3))) % (2 * np.pi)
        start[:, axis] = (phase / (2 * np.pi) * sides[axis] - (sides[axis] - 1) / 2) * step[axis]
    return start


@kernel
def _iterate(
    samples: np.ndarray,
    offsets: np.ndarray,
    window: np.ndarray,
    narrowest: np.ndarray,
    fits: np.ndarray,
) -> None:
    """Eq. 3 to 5, with the background's level fitted beside the amplitude.

    A row of `fits` holds the centre and the precision matrix, and gains the amplitude (0 if the
    fit failed), the squared residual and the block's energy.
    """
    count = len(window)
    model = np.empty(count, np.float32)
    one, zero = np.float32(1), np.float32(0)
    for block in range(len(samples)):
        fit = fits[block]
        ff = fw = ww = zero
        for i in range(count):
            ff += samples[block, i] * samples[block, i]
            fw += samples[block, i] * window[i]
            ww += window[i] * window[i]
        for turn in range(_ROUNDS + 1):
            mz, my, mx = np.float32(fit[0]), np.float32(fit[1]), np.float32(fit[2])
            zz, zy, zx = np.float32(fit[3] / 16), np.float32(fit[4] / 8), np.float32(fit[5] / 8)
            yy, yx, xx = np.float32(fit[6] / 16), np.float32(fit[7] / 8), np.float32(fit[8] / 16)
            fg = gg = gw = zero
            for i in range(count):
                z, y, x = offsets[0, i] - mz, offsets[1, i] - my, offsets[2, i] - mx
                q = z * (zz * z + zy * y + zx * x) + y * (yy * y + yx * x) + xx * x * x
                q = min(q, np.float32(2.5))
                # exp(-8q), in a form that vectorises.
                g = one / (one + q * (one + q * (np.float32(1 / 2) + q * np.float32(1 / 6))))
                g *= g
                g *= g
                g *= g
                model[i] = g
                fg += samples[block, i] * g
                gg += g * g
                gw += g * window[i]
            held = 1.005 * ww  # a Gaussian as wide as the window is not told from the background
            amplitude = (fg * held - fw * gw) / (gg * held - gw * gw)  # Eq. 3
            level = np.float32((fw - amplitude * gw) / held)
            energy = ff - 2 * level * fw + level * level * ww
            fit[9], fit[10], fit[11] = (
                0,
                max(energy - amplitude * amplitude * gg, 0),
                energy,
            )  # Eq. 2
            if not amplitude > 0:
                break
            if turn == _ROUNDS:
                fit[9] = amplitude
                break

            total = sz = sy = sx = szz = szy = szx = syy = syx = sxx = zero
            for i in range(count):
                z, y, x = offsets[0, i] - mz, offsets[1, i] - my, offsets[2, i] - mx
                weight = (samples[block, i] - level * window[i]) * model[i]
                total += weight
                sz, sy, sx = sz + weight * z, sy + weight * y, sx + weight * x
                szz, szy, szx = szz + weight * z * z, szy + weight * z * y, szx + weight * z * x
                syy, syx, sxx = syy + weight * y * y, syx + weight * y * x, sxx + weight * x * x
            fit[0], fit[1], fit[2] = mz + sz / total, my + sy / total, mx + sx / total  # Eq. 4
            twice = 2 / total  # Eq. 5
            a, b = max(twice * szz, narrowest[0]), max(twice * syy, narrowest[1])
            c, d, e, f = max(twice * sxx, narrowest[2]), twice * szy, twice * szx, twice * syx
            det = a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e)
            if not (det > 1e-3 * a * b * c and a * b > d * d):
                break
            fit[3], fit[4], fit[5] = (
                (b * c - f * f) / det,
                (e * f - d * c) / det,
                (d * f - e * b) / det,
            )
            fit[6], fit[7], fit[8] = (
                (a * c - e * e) / det,
                (d * e - a * f) / det,
                (a * b - d * d) / det,
            )


def _unwindow(fits: np.ndarray, lattice: Lattice) -> tuple[np.ndarray, ...]:
    """The axes, windowed Gaussian, structure and indices, about the block's centre."""
    level, window, ndim = lattice.level, lattice.window**-2, lattice.level.ndim
    matrices = fits[:, 3:9][:, _SYMMETRIC]
    if ndim == 2:
        matrices[:, 0, 0] = 1e6
    precisions, vectors = np.linalg.eigh(matrices)
    precisions, axes = np.maximum(precisions, 0.7 * window), vectors.transpose(0, 2, 1)
    own = np.maximum(precisions - window, 0)

    # Table 1, on the eigenvalues of the structure's own precision matrix.
    low, middle, high = own[:, [0, ndim - 2, ndim - 1]].T + 0.01 * window
    shares = [middle - low, high - middle, low] if ndim == 3 else [high - low, 0 * low, low]
    indices = np.column_stack(shares) / high[:, None]

    resolved = own > 0.4 * window
    gain = np.where(resolved, precisions / np.maximum(own, 1e-30), 1)
    centre = np.einsum("nki,ni->nk", axes, fits[:, :3])
    variances = gain / precisions
    sharp = np.maximum(variances - resolved * (axes**2 @ level.blur), variances / 3)
    height = np.exp(np.minimum((centre**2 * gain * resolved).sum(axis=1) * window / 2, 2))
    height *= np.sqrt((variances / sharp).prod(axis=1))
    centre, height = centre * gain, height * fits[:, 9]
    moved = np.clip(np.einsum("nki,nk->ni", axes, centre), -lattice.size / 2, lattice.size / 2)
    structure = np.column_stack([moved, np.sqrt(sharp), height])

    # Sharpen the windowed Gaussian by as much, keeping its integral.
    narrowed = 1 / (1 / sharp + window * resolved)
    moved = np.einsum("nki,nk->ni", axes, centre * narrowed / sharp)
    height = fits[:, 9] / np.sqrt((narrowed * precisions).prod(axis=1))
    return axes, np.column_stack([moved, np.sqrt(narrowed), height]), structure, indices
