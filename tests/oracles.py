"""FADE's and NIQE's definitions, written out as plainly as they can be, in double precision."""

import numpy as np
from scipy import ndimage
from scipy.special import gamma
from skimage.color import rgb2ycbcr

from raydehaze.evaluation.scene_statistics import published


def plain_fade(pixels):
    height, width = (side // 8 * 8 for side in pixels.shape[:2])
    rgb = pixels[:height, :width].astype(float)
    red, green, blue = rgb.transpose(2, 0, 1)
    grey = np.floor(rgb @ [0.298936021293775, 0.587043074451121, 0.114020904255103] + 0.5)
    mean, square = (
        ndimage.gaussian_filter(g, 7 / 6, mode="nearest", radius=3) for g in (grey, grey**2)
    )
    sigma = np.sqrt(np.abs(square - mean**2))
    mscn = (grey - mean) / (sigma + 1)
    mscn[np.abs(mscn) < 1e-9] = 0
    product, rg, by = mscn * np.roll(mscn, 1, 0), red - green, (red + green) / 2 - blue
    channels = (rgb @ [0.299, 0.587, 0.114], by, rg)
    noises = (9.225496406318721e-4, 8.969246659629488e-4, 2.069284034165411e-4)
    energies = [contrast_energy(c, 255 * noise) for c, noise in zip(channels, noises, strict=True)]
    saturation = np.ptp(rgb, axis=2) / np.maximum(rgb.max(2), 1)
    distances = []
    for top, left in np.ndindex(height // 8, width // 8):
        at = np.s_[8 * top : 8 * top + 8, 8 * left : 8 * left + 8]
        sides = [product[at][product[at] >= 0], product[at][product[at] <= 0]]
        if not all(map(len, sides)) or not mean[at].all():
            continue
        shares = np.unique(grey[at], return_counts=True)[1] / 64
        cast = 0.3 * np.hypot(rg[at].mean(), by[at].mean())
        features = [each.var(ddof=len(each) > 1) for each in (mscn[at].ravel(), *sides)]
        features += [each.mean() for each in (sigma[at], sigma[at] / mean[at])]
        features += [*(each[at].mean() for each in energies), -shares @ np.log2(shares)]
        features += [rgb[at].min(2).mean() / 255, saturation[at].mean()]
        features = np.log1p([*features, np.sqrt(rg[at].var(ddof=1) + by[at].var(ddof=1)) + cast])
        distances.append([distance(features, name) for name in ("fade_fogfree", "fade_foggy")])
    fog_free, foggy = np.mean(distances, 0)
    return fog_free / (foggy + 1)


def distance(features, model):
    mean, covariance = (each.numpy() for each in published(model))
    gap = mean - features
    return np.sqrt(gap @ np.linalg.solve((covariance + features.var(ddof=1)) / 2, gap))


def contrast_energy(channel, noise):
    places = np.arange(20) - 9.75
    bell = np.exp(-(places**2) / (2 * 3.25**2))
    taps = (places**2 / 3.25**4 - 1 / 3.25**2) * bell / bell.sum()
    taps = (taps - taps.mean()) / (places**2 @ (taps - taps.mean()) / 2)

    def along(line):
        return np.convolve(np.r_[line[:10], line, line[-10:]], taps)[20 : 20 + len(line)]

    response = np.hypot(*(np.apply_along_axis(along, axis, channel) for axis in (0, 1)))
    peak = max(response.max(), 1e-20)
    return np.maximum(peak * response / (response + 0.1 * peak) - noise, 0)


def plain_niqe(pixels):
    height, width = (side // 96 * 96 for side in pixels.shape[:2])
    luma = rgb2ycbcr(pixels[:height, :width])[..., 0].round()
    cubic = [
        1.5 * x**3 - 2.5 * x**2 + 1 if x < 1 else -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2
        for x in np.abs(np.arange(-1.75, 2, 0.5))
    ]
    half = ndimage.correlate(luma, np.outer(cubic, cubic) / 4, mode="reflect")[1::2, 1::2]
    features = np.hstack([block_features(luma, 96), block_features(half, 48)])
    mean, covariance = (each.numpy() for each in published("niqe"))
    gap = mean - features.mean(0)
    return np.sqrt(gap @ np.linalg.pinv((covariance + np.cov(features.T)) / 2) @ gap)


def block_features(luma, size):
    mean, square = (
        ndimage.gaussian_filter(g, 7 / 6, mode="nearest", radius=3) for g in (luma, luma**2)
    )
    mscn, rows = (luma - mean) / (np.sqrt(np.abs(square - mean**2)) + 1), []
    for top, left in np.ndindex(len(luma) // size, luma.shape[1] // size):
        block = mscn[top * size : (top + 1) * size, left * size : (left + 1) * size]
        shape, low, high = fit_gaussian(block)
        rows.append([shape, (low + high) / 2])
        for step in ((0, 1), (1, 0), (1, 1), (1, -1)):
            shape, low, high = fit_gaussian(block * np.roll(block, step, (0, 1)))
            rows[-1] += [shape, (high - low) * gamma(2 / shape) / gamma(1 / shape), low, high]
    return rows


def fit_gaussian(values):
    low, high = (np.sqrt(np.mean(side**2)) for side in (values[values < 0], values[values > 0]))
    skew, shapes = low / high, np.arange(0.2, 10.001, 0.001)
    ratio = np.abs(values).mean() ** 2 / np.mean(values**2)
    ratio *= (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shape = shapes[
        np.abs(gamma(2 / shapes) ** 2 / gamma(1 / shapes) / gamma(3 / shapes) - ratio).argmin()
    ]
    return shape, *(side * np.sqrt(gamma(1 / shape) / gamma(3 / shape)) for side in (low, high))
