"""The child process that decodes a network stream, for piped.py.

In a process of its own, a stuck connection can be killed, a decoder's crash is only a reconnection, and
FFmpeg's messages, which quote the address with its password, reach nobody unfiltered.
"""

import os
import struct
import sys
import time

_OPEN_MS = 12_000
_READ_MS = 10_000
# The timeouts, in microseconds, are for a host that does not answer. Probing less gives a picture sooner.
_FFMPEG_OPTIONS = "rtsp_transport;tcp|timeout;3000000|rw_timeout;3000000|analyzeduration;500000"


def main() -> None:
    os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", _FFMPEG_OPTIONS)
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "24"  # to FFmpeg, a 404 is only a warning
    import cv2

    cv2.setNumThreads(1)  # its pool spins between frames
    address = os.environ["POSEDEMO_STREAM"]
    settings = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _OPEN_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _READ_MS]
    # Each further decoding thread holds back a frame.
    capture = cv2.VideoCapture(address, cv2.CAP_FFMPEG, [*settings, cv2.CAP_PROP_N_THREADS, 1])
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    # A file on a web server, and each piece of an HLS stream, arrives faster than it plays.
    stored = address.startswith("http") and (capture.get(cv2.CAP_PROP_FRAME_COUNT) > 0 or ".m3u8" in address)
    decoded, bgr = capture.read()
    if not decoded:
        return
    height, width = bgr.shape[:2]
    print(f"\npictures: width=(int){width}, height=(int){height}", flush=True)
    start_s = time.monotonic() - capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
    began_s = time.thread_time()
    with open(int(sys.argv[1]), "wb") as pipe:
        while decoded and bgr.shape[:2] == (height, width):
            if stored:
                early_s = start_s + capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 - time.monotonic()
                time.sleep(min(max(early_s, 0), 1))
            rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
            # Processor time, since a read also waits for the network.
            worked_ms = (time.thread_time() - began_s) * 1000
            pipe.write(rgb.data)
            pipe.write(struct.pack("d", worked_ms))
            pipe.flush()
            began_s = time.thread_time()
            decoded, bgr = capture.read(bgr)


if __name__ == "__main__":
    main()
