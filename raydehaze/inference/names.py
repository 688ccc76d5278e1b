"""The kinds of MODEL argument, apart from the models so that `submit` starts without torch."""

STARTER, UNCHANGED, DARK_CHANNEL = "starter", "hazy", "dcp"
BUILT_IN = (STARTER, UNCHANGED, DARK_CHANNEL)  # These names mean no file.


def is_registered(model: str) -> bool:
    return model.startswith("models:")
