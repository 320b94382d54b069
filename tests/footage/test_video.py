import gc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from clips import (
    X264,
    add_silence,
    number_of,
    numbered,
    plain_decode,
    remux,
    uneven_times,
    write_video,
)
from PIL import Image

from continuum_mlx import ContinuumError, read_clip
from continuum_mlx.footage.sources.base import FootageWarning
from continuum_mlx.footage.sources.decoder import Decoder

TIMES = uneven_times(60)
EVEN = np.arange(60) / 25
OPEN_GOP = {"x264-params": X264["x264-params"] + ":open-gop=1"}
X265 = {"x265-params": "keyint=12:min-keyint=12:bframes=3:b-adapt=0:log-level=none"}
FAST_START = {"movflags": "faststart"}


def assert_reads(path, times, numbers=None, **clock):
    """The clock, and the same pictures from the start, by seeking and one at a time."""
    clip = read_clip(path, **clock)
    assert not clip.cut_short
    numbers = list(range(len(times)) if numbers is None else numbers)
    np.testing.assert_allclose(clip.timestamps, np.subtract(times, times[0]), atol=1e-6)
    pictures = list(clip.frames())
    assert [number_of(picture) for picture in pictures] == numbers
    shuffled = np.random.default_rng(0).permutation(len(clip))
    for indices in (shuffled, np.sort(shuffled[:7]), [3, 3, -1, 0]):
        for index, picture in zip(indices, read_clip(path, **clock).frames(indices), strict=True):
            np.testing.assert_array_equal(picture, pictures[index])
    for index in shuffled[:10]:
        np.testing.assert_array_equal(clip[index], pictures[index])
    return clip


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {}),
        ("a.mov", {}),
        ("a.mkv", {}),
        ("a.ts", {}),
        ("a.flv", {}),
        ("open.mp4", {"options": OPEN_GOP}),
        ("open.ts", {"options": OPEN_GOP}),
        ("refresh.mp4", {"options": {"x264-params": "keyint=12:intra-refresh=1"}}),
        ("fragments.mp4", {"container_options": {"movflags": "frag_keyframe+empty_moov"}}),
        ("ten_bit.mp4", {"codec": "libx265", "pix_fmt": "yuv420p10le", "options": X265}),
        ("vp8.webm", {"codec": "libvpx", "options": {"g": "12"}}),
        ("vp9.webm", {"codec": "libvpx-vp9", "options": {"g": "12", "cpu-used": "8"}}),
        ("mpeg4.mp4", {"codec": "mpeg4", "options": {"g": "12", "bf": "2"}}),
        ("jpeg.mov", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("grey.mkv", {"codec": "ffv1", "pix_fmt": "gray16le"}),
    ],
)
def test_an_uneven_clock_and_seeking(tmp_path, name, settings):
    clip = assert_reads(write_video(tmp_path / name, TIMES, **settings), TIMES)
    assert clip.frame_shape == (32, 64, 1 if name == "grey.mkv" else 3)
    assert clip.timestamps.dtype == np.float64 and clip[0].dtype == np.uint8


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.avi", "libx264", X264),
        ("open.avi", "libx264", OPEN_GOP),
        ("b.avi", "mpeg4", {"bf": "2"}),
        ("a.mpg", "mpeg2video", {"bf": "2"}),
    ],
)
def test_formats_that_store_few_stamps(tmp_path, name, codec, options):
    path = write_video(tmp_path / name, EVEN, codec=codec, options=options, tick=Fraction(1, 25))
    assert_reads(path, EVEN)


def test_dropped_frames_in_an_avi_leave_their_gap(tmp_path):
    times = np.delete(EVEN, [5, 6, 30])
    path = write_video(tmp_path / "a.avi", times, options={"bf": "0"}, tick=Fraction(1, 25))
    assert_reads(path, times)


@pytest.mark.parametrize("late", [0, 30])
def test_stamps_in_decoding_order_are_sorted_and_pictures_keep_theirs(tmp_path, late):
    source = tmp_path / "a.mp4"
    with av.open(str(source), "w") as output:
        stream = output.add_stream("libx264", 25, dict(OPEN_GOP), height=32, width=64)
        for index in range(60):
            frame = av.VideoFrame.from_ndarray(numbered(index), "rgb24").reformat(format="yuv420p")
            frame.pict_type = av.video.frame.PictureType.P if 0 < index < late else 0
            output.mux(stream.encode(frame))
        output.mux(stream.encode())

    def in_file_order(packets):
        for packet, time in zip(packets, TIMES, strict=True):
            packet.pts = packet.dts = round(time * 1000)
            packet.time_base, packet.duration = Fraction(1, 1000), 10
        return packets

    path = remux(source, tmp_path / "b.mkv", in_file_order)
    assert (np.diff(plain_decode(path)[1]) < 0).any()
    assert_reads(path, TIMES)
    assert [number_of(read_clip(path)[index]) for index in range(30, 60)] == list(range(30, 60))


def test_hidden_vp8_pictures_are_not_frames(tmp_path):
    source = write_video(tmp_path / "a.webm", TIMES, codec="libvpx", options={"g": "10"})

    def hide_one(packets):
        data = bytearray(bytes(packets[14]))
        data[0] &= ~0x10
        hidden = av.Packet(bytes(data))
        hidden.pts = hidden.dts = packets[14].pts
        hidden.time_base = packets[14].time_base
        return [*packets[:14], hidden, *packets[15:]]

    path = remux(source, tmp_path / "b.webm", hide_one)
    assert_reads(path, np.delete(TIMES, 14), np.delete(np.arange(60), 14))


def test_a_browser_recording_repeats_stamps_and_has_no_index(tmp_path):
    source = write_video(tmp_path / "a.webm", EVEN, codec="libvpx", options={"g": "10"})
    times = np.repeat(TIMES[:20], 3)

    def repeat(packets):
        for packet, time in zip(packets, times, strict=True):
            packet.pts = packet.dts = round(time * 1000)
        return packets

    assert_reads(remux(source, tmp_path / "b.webm", repeat, {"live": "1"}), times)


def test_a_stream_that_starts_late_counts_from_its_first_frame(tmp_path):
    assert_reads(write_video(tmp_path / "a.ts", TIMES + 5000), TIMES)


@pytest.mark.parametrize("options", [X264, OPEN_GOP])
def test_a_stream_that_starts_before_a_keyframe(tmp_path, options):
    source = write_video(tmp_path / "a.ts", TIMES, options=options)
    path = remux(source, tmp_path / "b.ts", lambda packets: packets[4:])
    assert_reads(path, TIMES[12:], range(12, 60))


def test_an_edit_list_hides_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", EVEN - EVEN[5])
    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == 60
    assert_reads(path, EVEN[5:], range(5, 60))


def test_a_size_change_is_scaled_to_the_first_size(tmp_path):
    large = [numbered(index, 64, 128) for index in range(30, 60)]
    parts = write_video(tmp_path / "a.ts", EVEN[:30] + 1), tmp_path / "b.ts"
    write_video(parts[1], EVEN[30:] + 1, large)
    path = tmp_path / "joined.ts"
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    clip = assert_reads(path, EVEN)
    assert {picture.shape for picture in clip} == {(32, 64, 3)}


def test_a_clock_that_starts_again_is_refused(tmp_path):
    path = tmp_path / "joined.ts"
    path.write_bytes(write_video(tmp_path / "a.ts", EVEN[:24]).read_bytes() * 2)
    with pytest.raises(ContinuumError, match=r"jumps back at frame 24.*--fps"):
        read_clip(path)
    assert_reads(path, EVEN[:48], [*range(24)] * 2, fps=25)


def write_gif(path, delays):
    images = [Image.fromarray(numbered(index)) for index in range(len(delays))]
    images[0].save(path, save_all=True, append_images=images[1:], duration=delays)
    return path


def test_a_gif_keeps_each_delay(tmp_path):
    delays = [10, 500, 20, 10, 130, 40, 70, 1000]
    assert_reads(write_gif(tmp_path / "a.gif", delays), np.cumsum([0, *delays[:-1]]) / 1000)


def test_a_gif_with_no_delays_has_no_clock(tmp_path):
    with pytest.raises(ContinuumError, match="--fps or --timestamps"):
        read_clip(write_gif(tmp_path / "a.gif", [0] * 5))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.h264", {}),
        ("a.hevc", {"codec": "libx265", "options": X265}),
        ("a.mjpeg", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    ],
)
def test_a_bare_stream_needs_a_clock(tmp_path, name, settings):
    path = write_video(tmp_path / name, EVEN, **settings)
    with pytest.raises(ContinuumError, match="--fps or --timestamps"):
        read_clip(path)
    assert_reads(path, TIMES, timestamps=TIMES + 1.7e9)


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_and_mirroring(tmp_path, degrees, mirrored):
    stored = np.zeros((32, 64, 3), np.uint8)
    stored[:16, :16] = 255

    def turn(_, stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    clip = read_clip(write_video(tmp_path / "a.mp4", EVEN[:2], [stored] * 2, prepare=turn))
    shown = np.rot90(stored, degrees // 90)[:, :: -1 if mirrored else 1]
    assert clip.frame_shape == shown.shape
    np.testing.assert_array_equal(clip[0] > 127, shown > 127)
    small = shown[::8, ::8, :1]
    np.testing.assert_array_equal(next(clip.frames(shape=small.shape)) > 127, small > 127)


def test_non_square_pixels(tmp_path):
    def widen(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    clip = assert_reads(write_video(tmp_path / "a.mp4", TIMES, prepare=widen), TIMES)
    assert clip.frame_shape == clip[0].shape == (32, 96, 3)


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuvj420p", "yuv420p10le", "yuv444p", "gray"])
@pytest.mark.parametrize("shape", [None, (8, 8, 1), (8, 8, 3), (32, 64, 1)])
def test_grey_levels_survive_every_range_and_depth(tmp_path, pix_fmt, shape):
    levels = [0, 60, 200, 255]
    pictures = [np.full((32, 64, 3), level, np.uint8) for level in levels]
    codec = "ffv1" if pix_fmt == "gray" else "libx264"
    path = write_video(tmp_path / "a.mkv", EVEN[:4], pictures, pix_fmt=pix_fmt, codec=codec)
    means = [picture.mean() for picture in read_clip(path).frames(shape=shape)]
    np.testing.assert_allclose(means, levels, atol=2.5)


@pytest.mark.parametrize("marked", [True, False])
def test_a_cover_picture_is_not_the_clip(tmp_path, marked):
    path = tmp_path / ("a.mp4" if marked else "a.mkv")
    with av.open(str(path), "w") as output:
        cover = output.add_stream("mjpeg", rate=25, height=128, width=128, pix_fmt="yuvj420p")
        if marked:
            cover.disposition = av.stream.Disposition.attached_pic.value
        main = output.add_stream("libx264", rate=25, height=32, width=64)
        output.mux(cover.encode(av.VideoFrame.from_ndarray(numbered(0, 128, 128), "rgb24")))
        for index in range(10):
            output.mux(main.encode(av.VideoFrame.from_ndarray(numbered(index), "rgb24")))
        output.mux([*cover.encode(), *main.encode()])
    assert_reads(path, EVEN[:10])


def test_sound_that_outlasts_the_pictures_is_no_truncation(tmp_path):
    path = write_video(tmp_path / "a.mkv", EVEN, prepare=lambda output, _: add_silence(output, 5)())
    assert_reads(path, EVEN)


def tagged(path, times, capture_fps):
    def tag(output, _):
        output.metadata["com.android.capture.fps"] = f"{capture_fps:f}"

    flags = {"movflags": "use_metadata_tags"}
    return write_video(path, times, prepare=tag, container_options=flags, tick=Fraction(1, 90000))


@pytest.mark.parametrize(
    ("playback", "capture", "true_rate"),
    [(30, 240, 240), (240, 240, 240), (30, 2, 2), (24, 30, 24)],
)
def test_a_capture_rate_gives_the_physical_clock(tmp_path, playback, capture, true_rate):
    path = tagged(tmp_path / "a.mp4", np.arange(20) / playback, capture)
    np.testing.assert_allclose(read_clip(path).timestamps, np.arange(20) / true_rate)
    np.testing.assert_allclose(read_clip(path, time_scale=1).timestamps, np.arange(20) / playback)


@pytest.mark.parametrize(
    ("intervals", "capture"), [([1 / 240] * 4 + [1 / 30] * 16, 240), ([1 / 30] * 20, 60)]
)
def test_an_unsettled_capture_rate_asks_for_the_scale(tmp_path, intervals, capture):
    path = tagged(tmp_path / "a.mp4", np.cumsum([0, *intervals]), capture)
    with pytest.raises(ContinuumError, match=f"captured at {capture} fps.*--time-scale"):
        read_clip(path)
    assert read_clip(path, time_scale=0.5).timestamps[-1] == pytest.approx(sum(intervals) / 2)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_late_frame_is_reached_by_seeking(tmp_path, monkeypatch, name):
    clip = read_clip(write_video(tmp_path / name, np.arange(240) / 25))
    decoded, decode = [], Decoder._decode
    monkeypatch.setattr(Decoder, "_decode", lambda *args: decoded.append(1) or decode(*args))
    monkeypatch.setattr(Decoder, "close", lambda self: decoded.append(1000 * (not self._seekable)))
    assert [number_of(picture) for picture in clip.frames([100, 200])] == [100, 200]
    assert sum(decoded) < 80


def noisy(count):
    pictures = [numbered(index, 64) for index in range(count)]
    for index, picture in enumerate(pictures):
        picture[:16] = np.random.default_rng(index).integers(0, 256, (16, 64, 1))
    return pictures


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_a_truncated_file_says_what_could_be_read(tmp_path, name):
    options = FAST_START if name == "a.mp4" else None
    path = write_video(
        tmp_path / name, EVEN, noisy(60), container_options=options, tick=Fraction(1, 25)
    )
    # An odd size, since a transport stream that ends between two packets may look whole.
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10 | 1])
    with pytest.warns(FootageWarning, match=r"truncated: only its first \d+ frames"):
        clip = read_clip(path)
    numbers = [number_of(picture) for picture in clip]
    assert 20 < len(numbers) < 45 and numbers[:20] == list(range(20))
    if name != "a.avi":  # which has no stamps to show the B-frames that were lost at the cut
        np.testing.assert_allclose(clip.timestamps, EVEN[numbers], atol=1e-6)


def test_a_frame_that_cannot_be_decoded_is_an_error_and_shifts_nothing(tmp_path):
    path = write_video(tmp_path / "a.mov", EVEN, codec="png", pix_fmt="rgb24")
    with av.open(str(path)) as container:
        lost = list(container.demux())[30]
    data = bytearray(path.read_bytes())
    data[lost.pos : lost.pos + lost.size] = bytes(lost.size)
    path.write_bytes(data)
    clip = read_clip(path)
    with pytest.raises(ContinuumError, match="damaged: frame 30 of its 60"):
        list(clip)
    assert [number_of(picture) for picture in clip.frames([29, 31, 59])] == [29, 31, 59]


@pytest.mark.filterwarnings("ignore::continuum_mlx.footage.sources.base.FootageWarning")
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.gif"])
def test_corrupt_files_read_in_full_or_raise_our_error(tmp_path, name):
    path = tmp_path / name
    write_gif(path, [40] * 30) if name == "a.gif" else write_video(path, EVEN[:30])
    clean, random = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(1)
    for _ in range(25):
        data = clean.copy()
        data[random.integers(len(data), size=6)] = random.integers(256, size=6)
        path.write_bytes(data.tobytes())
        try:
            clip = read_clip(path)
            assert sum(1 for _ in clip.frames(shape=(8, 8, 1))) == len(clip)
            assert (np.diff(clip.timestamps) >= 0).all()
        except ContinuumError as error:
            assert name in str(error)


def test_dropping_a_clip_closes_its_file(tmp_path):
    path = write_video(tmp_path / "a.mp4", EVEN)
    gc.collect()
    before = len(list(Path("/dev/fd").iterdir()))
    assert [number_of(read_clip(path)[index]) for index in range(5)] == list(range(5))
    assert len(list(Path("/dev/fd").iterdir())) == before


def test_one_frame(tmp_path):
    clip = read_clip(write_video(tmp_path / "a.mp4", [0.0], [numbered(5)]))
    assert clip.timestamps.tolist() == [0] and number_of(clip[0]) == 5
    with pytest.raises(IndexError):
        clip[1]


def test_what_is_no_clip_is_named(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video\n" * 50)
    (tmp_path / "cut.mp4").write_bytes(write_video(tmp_path / "a.mp4", EVEN).read_bytes()[:900])
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile a.mp4\n")
    Image.fromarray(numbered(1)).save(tmp_path / "still.png")
    with av.open(str(tmp_path / "sound.m4a"), "w") as output:
        add_silence(output, 1)()
    for name, cause in {
        "empty.mp4": "is empty",
        "text.mp4": "cannot be read as a video",
        "cut.mp4": "cut short",
        "list.ffconcat": "playlist",
        "still.png": "--fps",
        "sound.m4a": "only audio",
        "absent.mp4": "no such file",
    }.items():
        with pytest.raises(ContinuumError, match=cause):
            read_clip(tmp_path / name)


def test_a_path_is_a_file_and_never_a_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = write_video(tmp_path / "a.mp4", EVEN)
    for protocol in ("concat:a.mp4|a.mp4", f"file://{source}"):
        with pytest.raises(ContinuumError, match="no such file"):
            read_clip(protocol)
    source.rename("concat:take %d.mp4")
    assert len(read_clip("concat:take %d.mp4")) == 60
    for name, number in (("still%d.jpg", 3), ("still1.jpg", 4), ("still2.jpg", 5)):
        Image.fromarray(numbered(number)).save(name)
    assert list(map(number_of, read_clip("still%d.jpg", fps=1))) == [3]


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
def test_tags_in_latin_1(tmp_path, name):
    def tag(container, stream):
        container.metadata["title"] = stream.metadata["title"] = "cafX crXme"

    path = write_video(tmp_path / name, EVEN[:10], codec="mpeg4", tick=Fraction(1, 25), prepare=tag)
    data = path.read_bytes()
    assert b"cafX crXme" in data
    path.write_bytes(data.replace(b"cafX crXme", "café crème".encode("latin-1")))
    assert list(map(number_of, read_clip(path))) == list(range(10))


def test_a_rate_replaces_a_good_clock_only_on_request(tmp_path):
    times = np.delete(np.arange(40) / 29.97, [10, 11])
    path = write_video(tmp_path / "a.mkv", times)
    np.testing.assert_allclose(read_clip(path, fps=30).timestamps, times, atol=1e-3)
    with pytest.raises(ContinuumError, match=r"about (30|29.9\d) fps, not 12.*--replace-clock"):
        read_clip(path, fps=12)
    assert read_clip(path, fps=12, replace_clock=True).timestamps[-1] == 37 / 12
    with pytest.raises(ContinuumError, match="needs --fps"):
        read_clip(path, replace_clock=True)
