"""The settings of training."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    components: int = 128  # of the velocity
    whitening: float = 0.5  # 0 keeps the components' sizes, 1 makes them equal
    code: int = 96  # numbers that describe a face
    lift: tuple[int, ...] = (256, 256)  # hidden units
    reader: tuple[int, ...] = (256, 256)
    steps: int = 3000
    batch: int = 512
    rate: float = 3e-3
    decay: float = 0.05
    noise: float = 0.15  # the most that is added to each component
    mixed_share: float = 0.6  # of renders, which are moved onto real faces
    mixing: float = 1.1  # radians; the most of the rendered person that such a face keeps is its sine
    spread: float = 1.3  # the most that real people's differences are magnified
    photo_share: float = 0.08  # of examples, which are real photos
    smile_share: float = 0.5  # of those
    faintest: float = 0.2  # the intensity at which an expression is as much neutral as not
    neutral_weight: float = 0.6
    unit_weight: float = 10.0
    shape_weight: float = 1.0


MESH_RECIPE = Recipe()
IBUG_RECIPE = Recipe(components=80)
