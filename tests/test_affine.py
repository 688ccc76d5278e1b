import re

import pytest
import safetensors.torch
import torch
import transformers
from helpers import TINY_RUN, as_vector, hazed, photo, random_batch, tiny_affine

import raydehaze
from raydehaze.errors import UserError
from raydehaze.layers import contrast
from raydehaze.networks.affine.recipe import AffineRecipe
from raydehaze.training.learner import Learner
from raydehaze.training.runtime import Runtime
from raydehaze.workflows.train import train

_THEIR_NAMES = [
    (r"^stem\.0", "embeddings.patch_embeddings"),
    (r"^stem\.1", "embeddings.layernorm"),
    (r"^stages", "encoder.stages"),
    (r"downsample", "downsampling_layer"),
    (r"blocks", "layers"),
    (r"conv_dw", "dwconv"),
    (r"\.norm", ".layernorm"),
    (r"mlp\.fc", "pwconv"),
    (r"gamma", "layer_scale_parameter"),
]


def test_the_encoder_computes_what_transformers_convnext_does(encoder):
    ours = AffineRecipe.pretrained(tiny_affine(encoder)).encoder
    settings = transformers.ConvNextConfig(hidden_sizes=ours.widths, depths=[2, 2, 6, 2])
    theirs, weights = transformers.ConvNextModel(settings).eval(), {}
    for name, weight in ours.state_dict().items():
        for pattern, replacement in _THEIR_NAMES:
            name = re.sub(pattern, replacement, name)
        weights[name] = weight
    assert not theirs.load_state_dict(weights, strict=False).unexpected_keys
    images = torch.randn(2, 3, 64, 96)
    torch.testing.assert_close(
        ours(images)[-1], theirs(images).last_hidden_state, atol=1e-4, rtol=1e-4
    )


def test_contrast_by_products_is_contrast_by_pooling(monkeypatch):
    images = torch.rand(2, 3, 40, 70)
    quick = contrast.log_contrast(images)
    monkeypatch.setattr(contrast, "_MOST_SIDE_FOR_PRODUCTS", 0)
    torch.testing.assert_close(quick, contrast.log_contrast(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_the_encoder_learns_at_its_share_of_the_rate(encoder, optimiser):
    def moved(ratio):
        settings = {"model.encoder_lr_ratio": ratio, "train.optimiser": optimiser}
        config = tiny_affine(encoder, settings | {"train.weight_decay": 0})
        torch.manual_seed(0)
        recipe = AffineRecipe(config, {})
        recipe.network.head.reset_parameters()
        start = as_vector(recipe.network.encoder.state_dict())
        Learner(recipe, config.train, Runtime()).step(random_batch(), 0, 0.5)
        return (as_vector(recipe.network.encoder.state_dict()) - start).norm().item()

    assert moved(0.25) == pytest.approx(moved(1) / 4, rel=0.01)
    assert moved(0) == 0 < moved(0.25)


@pytest.mark.slow
def test_it_trains_from_photos_alone_and_the_bundle_holds_the_encoder(cluster, encoder, photos, s3):
    for name in ("config.json", "model.safetensors"):
        (s3 / "encoder" / name).write((encoder / name).read_bytes())
    settings = {"model.encoder": "s3://haze/encoder", "model.encoder_lr_ratio": 0}
    settings |= {"data.photos": photos.uri, "run.register": "affine", "train.steps": 12}
    result = train("affine", TINY_RUN | settings)
    (s3 / "encoder").delete()
    dehaze = raydehaze.load(result["model"])
    published = safetensors.torch.load_file(encoder / "model.safetensors")
    assert torch.equal(dehaze.model.encoder.stem[0].weight, published["stem.0.weight"])
    assert result["metrics"]["psnr"] > result["metrics"]["input_psnr"]
    assert (dehaze(hazy := hazed(photo(0, 37, 53))) != hazy).any()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("timm/convnext_base.not_cached", "With no network.*folder.*sgdn-small"),
        ("timm/resnet18.a1_in1k", "not one of timm's convnext_atto"),
        ("/no/such/folder", "a folder with its config.json"),
    ],
)
def test_an_encoder_that_cannot_be_had_is_named_with_the_way_round(pairs, name, message):
    with pytest.raises(UserError, match=message):
        train("affine", {"data.uri": pairs.uri, "model.encoder": name})
