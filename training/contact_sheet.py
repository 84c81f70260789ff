"""Draw each action on the average face, to check by eye that it moves what FACS says it moves.

python -m training.contact_sheet docs/images/action-units.jpg
"""

import sys

import cv2
import numpy as np

from mien.arrays import Pixels
from mien.faces.facs import ACTION_UNITS
from training.expressions import Act
from training.head import ACTIONS
from training.people import everyone
from training.skins import skins
from training.studio import Scene, photograph

COLUMNS = 8


def contact_sheet() -> Pixels:
    acts = {"neutral": Act.of()}
    acts |= {f"{unit} {name}": Act.of(**{unit: 1}) for unit, name in ACTION_UNITS.items() if unit in ACTIONS}
    acts |= {"AU25+26 jaw drop": Act.of(jaw=0.3), "AU27 mouth stretch": Act.of(jaw=0.9)}
    acts |= {"AU12 left, gaze left": Act.of(gaze=(25, 0), AU12=(1, 0))}
    person, scene, tiles = everyone(skins()), Scene.plain(900), []
    for caption, act in acts.items():
        picture = photograph(person, act, np.zeros(3), scene)[0][150:830, 200:700]
        tile = cv2.resize(picture, (200, 272), interpolation=cv2.INTER_AREA)
        tile[-22:] = 255
        tiles.append(
            cv2.putText(tile, caption, (4, 266), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (0, 0, 0), 1, cv2.LINE_AA)
        )
    return np.vstack([np.hstack(tiles[i : i + COLUMNS]) for i in range(0, len(tiles), COLUMNS)])


if __name__ == "__main__":
    cv2.imwrite(sys.argv[1], contact_sheet()[..., ::-1])
