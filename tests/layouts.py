"""Small trees in the layouts of the papers' data sets, with tones for events."""

import numpy as np
import soundfile

RARE = ("babycry", "glassbreak", "gunshot")


def recording(path, seconds, event=None, rate=8000, channels=1):
    sound = np.random.default_rng(len(str(path))).normal(0, 0.01, (round(seconds * rate), channels))
    if event:
        sound[int(event[0] * rate) : int(event[1] * rate), 0] += np.resize(
            [0.3, -0.3, 0], int((event[1] - event[0]) * rate)
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound, rate, "PCM_24", format="WAV")


def listing(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def tut_rare(root):
    for subset in ("devtrain", "devtest"):
        folder = (
            root / "TUT-rare-sound-events-2017-development/data/mixture_data" / subset / "20b25538"
        )
        for label in RARE:
            names = [f"mixture_{subset}_{label}_00{i}_07a7.wav" for i in range(2)]
            recording(folder / "audio" / names[0], 2)
            recording(folder / "audio" / names[1], 2, (0.5, 1.5))
            recording(folder / "audio" / f"mixture_{subset}_{label}_002_07a7.wav_old_dontuse", 1)
            listing(
                folder / f"meta/event_list_{subset}_{label}.csv",
                f"{names[0]}\n{names[1]}\t0.5\t1.5\t{label}\n",
            )


def tau_spatial(root):
    for split in range(1, 5):
        name = f"split{split}_ir0_ov1_1"
        recording(root / f"foa_dev/{name}.wav", 3, (0.5, 1.5), channels=4)
        recording(root / f"mic_dev/{name}.wav", 1, channels=4)
        header = "sound_event_recording,start_time,end_time,ele,azi,dist"
        listing(
            root / f"metadata_dev/{name}.csv",
            f"{header}\ncough,0.5,1.5,-10,-10,2\nphone,2,2.5,0,0,1\n",
        )


def tut_scenes(root):
    for side in ("development", "evaluation"):
        rows = ["path\tscene_label\tevent_start_time\tevent_end_time\tevent_label"]
        for name, seconds, scene, label in [
            (f"TUT-sound-events-2016-{side}/audio/home/a030.wav", 12, "home", "(object) impact"),
            (f"TUT-sound-events-2016-{side}/audio/home/a031.wav", 2, "home", "dishes"),
            (f"TUT-acoustic-scenes-2016-{side}/audio/a099_0_30.wav", 2, "office", "fan"),
            (f"TUT-acoustic-scenes-2016-{side}/audio/a099_30_60.wav", 2, "office", "fan"),
            (f"TUT-acoustic-scenes-2016-{side}/audio/a100_0_30.wav", 2, "office", "fan"),
        ]:
            recording(root / "deeper" / name, seconds, (0.5, 1.5), channels=2)
            rows.append(f"{name}\t{scene}\t0.5\t1.5\t{label}")
        listing(root / f"meta_{side}.txt", "\n".join(rows))


def all_sets(home):
    for make in (tut_rare, tau_spatial, tut_scenes):
        make(home / make.__name__.replace("_", "-"))
