"""The settings of training."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """Training for much longer fits the renders better, and real faces worse."""

    components: int = 128  # of the velocity
    whitening: float = 0.5  # 0 keeps the components' sizes, 1 makes them equal
    code: int = 96  # numbers that describe a face
    lift: tuple[int, ...] = (256, 256)  # hidden units
    reader: tuple[int, ...] = (256, 256)
    steps: int = 6000
    batch: int = 768
    rate: float = 3e-3
    decay: float = 0.05
    dropout: float = 0.18  # of hidden units, so that no reading rests on a quirk of the renders
    noise: float = 0.15  # the most that is added to each component
    strangeness: float = 1.8  # how far faces stray from both renders and photos, against their own spread
    mixed_share: float = 0.4  # of renders, which are moved onto real faces
    mixing: float = 1.1  # radians; the most of the rendered person that such a face keeps is its sine
    spread: float = 1.3  # the most that real people's differences are magnified
    photo_share: float = 0.08  # of examples, which are real photos
    smile_share: float = 0.5  # of those
    faintest: float = 0.2  # the intensity at which an expression is as much neutral as not
    # In the order of EXPRESSIONS. Neutral has the most examples; anger and fear are the easiest to miss.
    class_weights: tuple[float, ...] = (0.7, 1.35, 1.1, 1.15, 1.05, 1.1, 1.05)
    unit_weight: float = 20.0  # of the action units' loss, against the expressions'
    gaze_weight: float = 0.5


MESH_RECIPE = Recipe(components=144, dropout=0.08, gaze_weight=1.5)
IBUG_RECIPE = Recipe(components=80, steps=4000, mixed_share=0.25, unit_weight=30.0)
