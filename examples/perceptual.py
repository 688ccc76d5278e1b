"""A perceptual loss on a pretrained ConvNeXt's features, for any preset. From this folder:

raydehaze train sgdn-small data.uri=PAIRS \\
    loss.extra.perceptual.target=perceptual.py:Perceptual loss.extra.perceptual.weight=0.1

Each worker loads the encoder. On nodes with no way to the Hugging Face Hub, give
loss.extra.perceptual.args.encoder a folder or s3:// prefix that holds it.
"""

from torch import Tensor, nn

from raydehaze.imaging.tensors import IMAGENET_MEAN, IMAGENET_STD, normalise, pad_to_multiple
from raydehaze.networks.affine.convnext import ConvNext
from raydehaze.networks.affine.pretrained import encoder_weights, variant_of


class Perceptual(nn.Module):
    def __init__(self, encoder: str = "timm/convnext_atto.d2_in1k", levels: int = 3) -> None:
        super().__init__()
        self.encoder, self.levels = ConvNext(variant_of(encoder)), levels
        self.encoder.load_state_dict(encoder_weights(encoder))

    def features(self, images: Tensor) -> list[Tensor]:
        images = normalise(pad_to_multiple(images, ConvNext.STRIDE), IMAGENET_MEAN, IMAGENET_STD)
        return [nn.functional.normalize(each) for each in self.encoder(images)[: self.levels]]

    def forward(self, output: Tensor, clear: Tensor) -> Tensor:
        pairs = zip(self.features(output), self.features(clear), strict=True)
        return sum(((a - b).square().sum(1).mean() for a, b in pairs), output.new_zeros(()))
