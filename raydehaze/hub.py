"""Files and models from the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager

from raydehaze.errors import UserError

WEIGHTS = "model.safetensors"


@contextmanager
def failing_as(failure: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client has many kinds, with no common base.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"{failure}: {reason}\n{advice}".strip()) from None


def download_weights(name: str, advice: str) -> str:
    """The local path of a model's weights. `advice` is for a machine with no network."""
    import huggingface_hub  # Using a trained model does not need it.

    if isinstance(kept := huggingface_hub.try_to_load_from_cache(name, WEIGHTS), str):
        return kept
    with failing_as(f"'{name}' cannot be downloaded", advice):
        # One try first: a download would retry for half a minute where there is no network.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, WEIGHTS))
        return str(huggingface_hub.hf_hub_download(name, WEIGHTS))
