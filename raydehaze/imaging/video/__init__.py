"""Video, through PyAV. Only this file may be imported without the `video` extra."""

from raydehaze.imaging.files import is_litter

WRITTEN = (".mp4", ".m4v", ".mov", ".mkv", ".webm")
# In a folder. A file that is given by itself may have any ending.
_OTHERS = """
    .avi .mpg .mpeg .mts .m2ts .m2t .ts .vob .tod .wmv .asf .3gp .3g2 .mxf .flv .f4v .ogv .dv
    .h264 .264 .h265 .265 .hevc .m2v .mjpeg .mjpg .y4m .ivf .nut .dav .rm .rmvb .wtv .qt .lrv
"""
_READ = (*WRITTEN, *_OTHERS.split())


def is_video(name: str) -> bool:
    return name.lower().endswith(_READ) and not is_litter(name.rpartition("/")[2])
