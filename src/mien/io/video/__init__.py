"""Video files. This module stays light: `reading` and `writing` are the ones that import PyAV."""

# FFmpeg's name for each container, and its suffixes. None of these can name another file or an address.
CONTAINERS = {
    "mov": (".mp4", ".m4v", ".mov", ".3gp"),
    "matroska": (".mkv", ".webm"),
    "avi": (".avi",),
    "mpegts": (".mts", ".m2ts", ".ts"),
    "mpeg": (".mpg", ".mpeg", ".vob", ".mod"),
    "mpegvideo": (".m2v",),
    "asf": (".wmv", ".asf"),
    "flv": (".flv",),
    "ogg": (".ogv",),
    "mxf": (".mxf",),
    "dv": (".dv",),
    "gif": (".gif",),
    "h264": (".h264",),
    "yuv4mpegpipe": (".y4m",),
}
SUFFIXES = tuple(suffix for suffixes in CONTAINERS.values() for suffix in suffixes)
WRITTEN_SUFFIXES = (".mp4", ".mov", ".mkv")
