"""From pixels to landmarks."""

from mien.detect.observing import Tracker, find_faces, observe_frames, observe_photo, observe_video

__all__ = ["Tracker", "find_faces", "observe_frames", "observe_photo", "observe_video"]
