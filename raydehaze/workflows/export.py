"""`export`: an ONNX file, kept only if it agrees with torch."""

import numpy as np

from raydehaze.config.weather import Weather
from raydehaze.data.sample_photos import photo_folder
from raydehaze.errors import RunError, UserError
from raydehaze.evaluation.metrics import psnr
from raydehaze.extras import import_extra
from raydehaze.imaging.files import Pixels, decode
from raydehaze.imaging.resize import resize
from raydehaze.imaging.scattering import Haze, add_haze
from raydehaze.inference.baselines import BASELINES
from raydehaze.inference.onnx_graph import most_pixels, to_onnx
from raydehaze.inference.portable import PortableModel
from raydehaze.loading import load_bundle
from raydehaze.networks import NETWORKS
from raydehaze.results import Exported
from raydehaze.storage.location import Location

LEAST_AGREEMENT = 50.0  # dB
_CHECKED_SIZES = ((37, 53), (128, 96), (203, 310))
_MOST_STEPS = 8


def export(
    model: str,
    out: str,
    *,
    steps: int | None = None,
    seed: int = 0,
    realtime: bool = False,
    strength: float = 1.0,
    trust_code: bool = False,
) -> Exported:
    """The `strength`, and a diffusion model's `steps` and `seed`, are fixed in the file."""
    if not (target := Location.of(out)).name.lower().endswith(".onnx"):
        raise UserError(f"--out must end in .onnx, and {target.name} does not.")
    if model in BASELINES:
        raise UserError(f"{model} is a baseline. Only trained networks are exported.")
    runtime, _ = (import_extra(name, "onnx") for name in ("onnxruntime", "onnx"))
    target.parent.check_writable()
    bundle = load_bundle(model, trust_code)
    dehazer = PortableModel(bundle, "cpu", "fp32", realtime, strength).dehazer
    if dehazer.model.default_steps and (steps or dehazer.model.default_steps) > _MOST_STEPS:
        raise UserError(
            f"Each sampling step adds a copy of the network's graph, so at most {_MOST_STEPS} are "
            "exported. Use a few-step model, or give --steps."
        )
    images = {f"{width}x{height}": _hazy_photo(height, width) for height, width in _CHECKED_SIZES}
    expected = {size: dehazer(hazy, steps=steps, seed=seed) for size, hazy in images.items()}
    if make_traceable := NETWORKS[bundle.network].exporter():
        make_traceable(dehazer.model, most_pixels(dehazer), steps, seed)
    graph = to_onnx(dehazer, steps, seed)
    session = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    agreement = {
        size: psnr(session.run(None, {"hazy": hazy})[0], expected[size]) or 0
        for size, hazy in images.items()
    }
    if min(agreement.values()) < LEAST_AGREEMENT:
        found = ", ".join(f"{value:.1f} dB at {size}" for size, value in agreement.items())
        raise RunError(f"ONNX Runtime does not agree with torch ({found}), so nothing was written.")
    target.write(graph)
    return {"out": target.uri, "bytes": len(graph), "agreement": agreement}


def _hazy_photo(height: int, width: int) -> Pixels:
    photo = decode((photo_folder() / "rocket.jpg").read(), "rocket")
    random = np.random.default_rng(0)
    return add_haze(resize(photo, height, width), Haze.draw(Weather(), random), random)
