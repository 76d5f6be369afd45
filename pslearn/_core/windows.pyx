"""Statistics of the windows before and after a sample, at a cost that no width changes.

A ring keeps running sums for the latest samples, so a window's sum is a difference. The sums start
again every `widest` samples, from that block's first value. So neither a large offset nor a spike
long ago costs precision, and a window touches two blocks at most.
"""

import numpy as np

from libc.math cimport fabs, isnan, sqrt
from libc.stdint cimport int64_t

# A row of the ring has these for each channel, and then each band's running sum of squares.
cdef enum:
    VALUE, ORIGIN, SUM, SQUARES, STEPS, MISSING, BANDS

# A window has these for each channel. Its mean and second moment count from the frame's sample.
cdef enum:
    MEAN, MOMENT, ROUGHNESS, N_MOMENTS

cdef struct Window:
    const double* before  # the sums before its first sample
    const double* seam  # those at the end of its first block
    const double* rest  # those of its part in the next block
    double n_first
    double n_rest


cdef inline double root(double power) noexcept nogil:
    """The square root of an amplitude: nearly a logarithm, but it needs no floor and no unit."""
    return sqrt(sqrt(power)) if power > 0 else 0


cdef inline double average(const Window* window, Py_ssize_t at) noexcept nogil:
    cdef double total = window.seam[at] - window.before[at] + window.rest[at]
    return total / (window.n_first + window.n_rest)


cdef class WindowSums:
    """One signal, taken in any pieces if it is causal, and otherwise whole.

    `widths` rise. A row of `filters` is (b0, a1, a2) of the band-pass b0 (1 - z^-2) /
    (1 + a1 z^-1 + a2 z^-2), which is applied twice. `band_windows` index the widths. `held` is what
    stands for each channel before its first sample, or NaN.
    """

    cdef const int64_t[::1] widths, band_windows
    cdef const double[:, ::1] filters
    cdef double[::1] held, last_step, zeros, scale
    cdef double[:, ::1] ring
    cdef double[:, :, ::1] filtered, moments
    cdef Py_ssize_t n_channels, n_sides, widest
    cdef readonly Py_ssize_t n_features
    cdef readonly int64_t n_seen

    def __init__(self, held, widths, bint causal, filters, band_windows):
        self.held = np.array(held, np.float64)
        self.widths, self.filters, self.band_windows = widths, filters, band_windows
        self.n_channels, self.n_sides, self.widest = len(held), 1 if causal else 2, max(widths)
        row = (BANDS + len(filters)) * self.n_channels
        self.ring, self.zeros = np.zeros((self.n_sides * self.widest + 1, row)), np.zeros(row)
        self.last_step, self.scale = np.zeros(self.n_channels), np.zeros(2 * self.n_channels)
        self.filtered = np.zeros((len(filters), 4, self.n_channels))
        self.moments = np.zeros((2 * len(widths), N_MOMENTS, self.n_channels))
        self.n_features = self.n_channels * (2 + len(filters)) + len(widths) * (
            self.n_channels * (self.n_sides + 1) + 3 * self.n_sides
        )

    def features(self, const double[:, ::1] samples, const int64_t[::1] frames):
        """Take more samples, and describe those at the rising places `frames` among them."""
        cdef Py_ssize_t n = samples.shape[0], n_frames = frames.shape[0], i = 0, k
        if samples.shape[1] != self.n_channels:
            raise ValueError("The samples have another number of channels.")
        for k in range(n_frames):
            if not (frames[k - 1] if k else -1) < frames[k] < n:
                raise ValueError("The frames must rise, and lie among the samples.")
        result = np.empty((n_frames, self.n_features), np.float32)
        cdef float[:, ::1] out = result
        cdef int64_t first = self.n_seen, ahead = (self.n_sides - 1) * (self.widest - 1)
        with nogil:
            for k in range(n_frames + 1):
                while i < n and (k == n_frames or i <= frames[k] + ahead):
                    self.add(&samples[i, 0])
                    i += 1
                if k < n_frames:
                    self.describe(first + frames[k], &out[k, 0])
        return result

    cdef inline double* row(self, int64_t sample) noexcept nogil:
        return &self.ring[sample % self.ring.shape[0], 0]

    cdef void add(self, const double* sample) noexcept nogil:
        cdef Py_ssize_t n = self.n_channels, c, band, i
        cdef bint opens_block = self.n_seen % self.widest == 0
        cdef double* now = self.row(self.n_seen)
        cdef const double* old = &self.zeros[0] if opens_block else self.row(self.n_seen - 1)
        cdef double value, step, offset, rise, once, twice, b0, a1, a2
        for c in range(n):
            value = self.held[c] if isnan(sample[c]) else sample[c]
            if isnan(self.held[c]) and not isnan(value):  # as if it had always had this value
                for i in range(min(self.n_seen, self.ring.shape[0])):
                    self.ring[i, VALUE * n + c] = self.ring[i, ORIGIN * n + c] = value
            step = 0 if isnan(self.held[c]) else value - self.held[c]
            self.held[c] = value
            value = 0 if isnan(value) else value
            now[VALUE * n + c] = value
            now[ORIGIN * n + c] = value if opens_block else old[ORIGIN * n + c]
            offset = value - now[ORIGIN * n + c]
            now[SUM * n + c] = old[SUM * n + c] + offset
            now[SQUARES * n + c] = old[SQUARES * n + c] + offset * offset
            now[STEPS * n + c] = old[STEPS * n + c] + step * step
            now[MISSING * n + c] = old[MISSING * n + c] + (1 if isnan(sample[c]) else 0)
            rise, self.last_step[c] = step + self.last_step[c], step
            for band in range(self.filters.shape[0]):
                b0, a1, a2 = self.filters[band, 0], self.filters[band, 1], self.filters[band, 2]
                once = b0 * rise - a1 * self.filtered[band, 0, c] - a2 * self.filtered[band, 1, c]
                twice = b0 * (once - self.filtered[band, 1, c])
                twice -= a1 * self.filtered[band, 2, c] + a2 * self.filtered[band, 3, c]
                if fabs(once) + fabs(twice) < 1e-100:  # Denormal numbers are slow.
                    once = twice = 0
                self.filtered[band, 1, c] = self.filtered[band, 0, c]
                self.filtered[band, 3, c] = self.filtered[band, 2, c]
                self.filtered[band, 0, c], self.filtered[band, 2, c] = once, twice
                now[(BANDS + band) * n + c] = old[(BANDS + band) * n + c] + twice * twice
        self.n_seen += 1

    cdef Window window(self, int64_t frame, Py_ssize_t width, Py_ssize_t side) noexcept nogil:
        """Side 0 ends at the frame's sample, and side 1 begins there. Both stay in the signal."""
        cdef int64_t first = frame if side else max(frame - self.widths[width] + 1, 0)
        cdef int64_t last = min(frame + self.widths[width], self.n_seen) - 1 if side else frame
        cdef int64_t into_block = first % self.widest
        cdef int64_t seam = min(first - into_block + self.widest - 1, last)
        cdef Window found
        found.before = self.row(first - 1) if into_block else &self.zeros[0]
        found.seam = self.row(seam)
        found.rest = self.row(last) if last > seam else &self.zeros[0]
        found.n_first, found.n_rest = seam - first + 1, last - seam
        return found

    cdef void measure(self, const Window* w, const double* value, double* out) noexcept nogil:
        cdef Py_ssize_t n = self.n_channels, c
        cdef double share = 1 / (w.n_first + w.n_rest), first, rest, shift, later
        for c in range(n):
            first, rest = w.seam[SUM * n + c] - w.before[SUM * n + c], w.rest[SUM * n + c]
            shift, later = w.seam[ORIGIN * n + c] - value[c], w.rest[ORIGIN * n + c] - value[c]
            out[MEAN * n + c] = (first + w.n_first * shift + rest + w.n_rest * later) * share
            out[MOMENT * n + c] = average(w, SQUARES * n + c) + share * (
                shift * (2 * first + w.n_first * shift) + later * (2 * rest + w.n_rest * later)
            )
            out[ROUGHNESS * n + c] = average(w, STEPS * n + c)

    cdef void describe(self, int64_t frame, float* out) noexcept nogil:
        cdef Py_ssize_t n = self.n_channels, n_widths = self.widths.shape[0], c, width, side, band
        cdef Py_ssize_t far = self.n_sides - 1  # A causal frame's one side stands for both.
        cdef const double* value = self.row(frame) + VALUE * n
        cdef const double* one
        cdef const double* other
        cdef Window window, after
        cdef double mean, variance, roughness, level, slope, distance
        for width in range(n_widths):
            for side in range(self.n_sides):
                window = self.window(frame, width, side)
                self.measure(&window, value, &self.moments[2 * width + side, 0, 0])

        # The widest windows give each channel its unit. Where they are flat, it has no say.
        cdef const double* wide = &self.moments[2 * n_widths - 2, 0, 0]
        cdef const double* wide_other = &self.moments[2 * n_widths - 2 + far, 0, 0]
        window, after = self.window(frame, 0, 0), self.window(frame, 0, far)
        for c in range(n):
            mean = (wide[MEAN * n + c] + wide_other[MEAN * n + c]) / 2
            variance = (wide[MOMENT * n + c] + wide_other[MOMENT * n + c]) / 2 - mean * mean
            roughness = (wide[ROUGHNESS * n + c] + wide_other[ROUGHNESS * n + c]) / 2
            self.scale[c] = 1 / (n * max(variance, roughness / 1024)) if roughness > 0 else 0
            self.scale[n + c] = 1 / (n * roughness) if roughness > 0 else 0
            out[c] = value[c]
            out[n + c] = (average(&window, MISSING * n + c) + average(&after, MISSING * n + c)) / 2
        out += 2 * n

        for width in range(n_widths):
            for side in range(self.n_sides):
                one, roughness, distance = &self.moments[2 * width + side, 0, 0], 0, 0
                for c in range(n):
                    out[c] = value[c] + one[MEAN * n + c]
                    roughness += one[ROUGHNESS * n + c] * self.scale[n + c]
                    distance += one[MEAN * n + c] ** 2 * self.scale[c]
                out[n], out[n + 1] = root(roughness), root(distance)
                out += n + 2
            one, other = &self.moments[2 * width, 0, 0], &self.moments[2 * width + far, 0, 0]
            level = slope = 0
            for c in range(n):
                mean = (one[MEAN * n + c] + other[MEAN * n + c]) / 2
                out[c] = root((one[MOMENT * n + c] + other[MOMENT * n + c]) / 2 - mean * mean)
                mean -= (wide[MEAN * n + c] + wide_other[MEAN * n + c]) / 2
                level += mean * mean * self.scale[c]
                slope += (other[MEAN * n + c] - one[MEAN * n + c]) ** 2 * self.scale[c]
            out[n] = root(level)
            if far:
                out[n + 1] = root(slope)
            out += n + self.n_sides

        for band in range(self.filters.shape[0]):
            width = self.band_windows[band]
            if band == 0 or width != self.band_windows[band - 1]:
                window, after = self.window(frame, width, 0), self.window(frame, width, far)
            for c in range((BANDS + band) * n, (BANDS + band + 1) * n):
                out[0] = root((average(&window, c) + average(&after, c)) / 2)
                out += 1
