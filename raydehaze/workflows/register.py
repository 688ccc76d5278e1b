"""`register`: puts a bundle that was made elsewhere into the registry."""

from raydehaze.config.schema import check_name
from raydehaze.errors import UserError
from raydehaze.evaluation.harm import why_useless
from raydehaze.inference.baselines import BASELINES
from raydehaze.loading import bundle_folder, load_dehazing_bundle
from raydehaze.results import Registered
from raydehaze.tracking import registry
from raydehaze.tracking.store import check_registry, open_client


def register(model: str, name: str, *, trust_code: bool = False) -> Registered:
    """`model` becomes the next version of `name`, with its own copy of the files."""
    check_name("The name", name)
    if model in BASELINES:
        raise UserError(f"{model} is a baseline, with no weights to register.")
    check_registry()
    with bundle_folder(model) as folder:
        validation = load_dehazing_bundle(folder, trust_code).provenance.get("validation", {})
        version = registry.register(open_client(), None, folder, name)
    return {"model": version, "worse_than_input": bool(why_useless(validation))}
