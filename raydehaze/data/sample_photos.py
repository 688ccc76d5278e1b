"""Openly licensed clear photos from scikit-image's wheel, for the demo and as a default mix."""

from importlib import resources

from raydehaze.storage.location import Location

TRAINING_PHOTOS = (
    "astronaut.png",  # NASA, public domain
    "brick.png",  # CC0Textures, CC0
    "camera.png",  # Lav Varshney, CC0
    "chelsea.png",  # Stefan van der Walt, CC0
    "grass.png",  # linolafett, CC0
    "hubble_deep_field.jpg",  # NASA, public domain
    "retina.jpg",  # Mikael Häggström, CC0
    "rocket.jpg",  # SpaceX, public domain
)
TEST_PHOTOS = ("coffee.png",)  # Rachel Michetti, CC0


def photo_folder() -> Location:
    return Location.of(str(resources.files("skimage") / "data"))
