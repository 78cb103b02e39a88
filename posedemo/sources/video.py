"""Video files."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import av

from posedemo.errors import SourceError
from posedemo.sources.decoding import Decoder, NoVideo
from posedemo.sources.ffmpeg_options import users_options
from posedemo.sources.playback import Clip, Frames
from posedemo.system.clock import Stopwatch
from posedemo.system.names import printable

log = logging.getLogger(__name__)

_PATIENCE_S = 30.0  # a playlist or an SDP file leads to the network


def video_clip(path: Path) -> Clip:
    with _opened(path) as decoder:
        length = _listed_frames(decoder)
        if _is_cut(decoder, path.stat().st_size):
            raise SourceError(
                f"{printable(path)} is cut short. Copy it again, "
                f"or try to save what is there with: ffmpeg -i {shlex.quote(printable(path))} -c copy saved.mkv"
            )
    with closing(_frames(path)) as frames:
        next(frames)
    return Clip(printable(path.name), lambda: _frames(path), length or None, [path])


@contextmanager
def _opened(path: Path) -> Iterator[Decoder]:
    name = printable(path)
    try:
        # FFmpeg would take a colon in the name for a protocol, % for a pattern, and believe the extension.
        with (
            path.open("rb") as file,
            closing(Decoder(f"/proc/self/fd/{file.fileno()}", users_options(), 0, _PATIENCE_S)) as decoder,
        ):
            yield decoder
    except OSError as error:
        raise SourceError(f"Cannot read {name}: {error.strerror}.") from None
    except (av.FFmpegError, NoVideo):
        raise SourceError(
            f"{name} holds no video, picture or recording of poses, or is cut short or damaged."
        ) from None


def _listed_frames(decoder: Decoder) -> int:
    return decoder.stream.frames or max(0, round((decoder.container.duration or 0) / av.time_base / decoder.step_s))


def _is_cut(decoder: Decoder, size_bytes: int) -> bool:
    """FFmpeg plays a cut file as far as it goes, and ends as it would on a whole one."""
    container, kinds = decoder.container, decoder.container.format.name.split(",")
    if "mp4" in kinds:
        last = [entry for stream in container.streams for entry in stream.index_entries[-1:]]
        return any(entry.pos + entry.size > size_bytes for entry in last)
    if not ({"matroska", "avi"} & set(kinds) and (stated_s := _listed_frames(decoder) * decoder.step_s)):
        return False
    # Their index is at the end. A stated length can be wrong, so the last packet has to be torn too.
    reached_s, torn = 0.0, False
    with _complaints() as complaints, suppress(av.FFmpegError):
        container.seek(round(stated_s * av.time_base))
        for packet in container.demux():
            if packet.size and packet.time_base:
                stamp = (packet.pts or packet.dts or 0) + (packet.duration or 0)
                reached_s, torn = max(reached_s, float(stamp * packet.time_base)), packet.is_corrupt
    return reached_s < stated_s - decoder.step_s / 2 and (torn or bool(complaints))


@contextmanager
def _complaints() -> Iterator[list[tuple[int, str, str]]]:
    """Only briefly: PyAV's logging can deadlock a decoder that has threads."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as complaints:
            yield complaints
    finally:
        av.logging.set_level(level)


def _frames(path: Path) -> Frames:
    name, count, time_s = printable(path), 0, 0.0
    watch, told = Stopwatch(), False
    with _opened(path) as decoder:
        listed = _listed_frames(decoder)
        for frame in decoder.frames():
            if decoder.damaged and not told:
                log.warning("%s is damaged after %.1f s: frames are missing or spoilt there.", name, time_s)
            told, decoder.damaged = decoder.damaged, False
            count, time_s = count + 1, frame.time_s
            yield replace(frame, capture_ms=watch.lap_ms())
            watch.lap_ms()
    if count == 0:
        raise SourceError(f"{name} is damaged, or its codec is one that PyAV lacks. Convert it to H.264.")
    # Only a warning: the list also counts frames that an editor has trimmed away, or is a guess.
    if max(count, time_s / decoder.step_s + 1) < listed * 0.9 - 1:
        log.warning("%s ends after %d of the %d frames it lists: it is cut or trimmed.", name, count, listed)
    elif decoder.damaged and not told:
        log.warning("%s is damaged after %.1f s: its end is missing.", name, time_s)
