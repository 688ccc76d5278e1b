"""The networks, by the name that configs and bundles use."""

from raydehaze.networks import affine, custom, depth, harmo, sgdn

NETWORKS = {
    "sgdn": sgdn.SPEC,
    "harmo": harmo.SPEC,
    "affine": affine.SPEC,
    "custom": custom.SPEC,
    "depth": depth.SPEC,
}
