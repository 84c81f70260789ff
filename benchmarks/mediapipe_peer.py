"""MediaPipe's FaceMesh, fed by OpenCV as its users do. This runs in an environment of its own.

python mediapipe_peer.py video|photos|frame-times|landmarks PATH MAX_FACES
"""

import json
import sys
import time
from pathlib import Path

import cv2
import mediapipe


def frames(path):
    for video in sorted(path.iterdir()) if path.is_dir() else [path]:
        capture = cv2.VideoCapture(str(video))
        while (frame := capture.read()[1]) is not None:
            yield frame


def main(job, path, max_faces):
    stills = job == "photos"
    mesh = mediapipe.solutions.face_mesh.FaceMesh(stills, int(max_faces), refine_landmarks=True)
    path = Path(path)
    pictures = (cv2.imread(str(photo)) for photo in sorted(path.glob("*.jpg"))) if stills else frames(path)
    results = []
    for picture in pictures:
        rgb = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
        start = time.perf_counter()
        faces = mesh.process(rgb).multi_face_landmarks
        if job == "frame-times":
            results.append(time.perf_counter() - start)
        elif job == "landmarks":
            height, width, _ = rgb.shape
            results.append([(point.x * width, point.y * height) for point in faces[0].landmark])
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
