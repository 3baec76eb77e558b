"""A project: one folder with a person's settings, labels, embeddings and model."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
from tqdm.auto import tqdm

from sedal_core.data.cache import Embedded, EmbeddingCache
from sedal_core.data.files import file_digest, written_whole
from sedal_core.errors import InputError
from sedal_core.labelling import clock, exporting, importing
from sedal_core.labelling.model import ModelFile
from sedal_core.labelling.recordings import Notify, Recording, find_files, load_recordings
from sedal_core.labelling.store import Label, Store, check_class_names
from sedal_core.learning.answers import Answer, Span
from sedal_core.learning.learner import ActiveLearner
from sedal_core.models.encoders import check_encoder, load_encoder

FORMAT = 1
Place = Path | str


@dataclass(frozen=True)
class Settings:
    """``settings.json``. Relative folders are relative to the project."""

    format: int = FORMAT
    audio: Sequence[str] = ()
    encoder: str = "whisper"
    frame_step: float = 0.1
    batch: int = 20
    """Answers between one training and the next."""
    day_start: float = 0
    """The hour at which a day starts in the daily table."""
    seed: int = 0

    def __post_init__(self) -> None:
        check_encoder(self.encoder, self.frame_step)
        clock.check_hour(self.day_start)
        if self.batch < 1 or isinstance(self.audio, str):
            raise InputError(
                "In the settings, batch must be at least 1, and audio a list of folders."
            )


def _places(places: Place | Iterable[Place]) -> list[Path]:
    several = [places] if isinstance(places, Path | str) else places
    return [Path(os.path.normpath(Path(place).expanduser().absolute())) for place in several]


class Project:
    """Opens the project in ``folder``. ``Project.create`` makes one.

    Args:
        notify: is told of skipped files, of what was imported, and of the cost of long work.
        progress: show progress bars.
    """

    def __init__(
        self, folder: Place, *, notify: Notify = tqdm.write, progress: bool = False
    ) -> None:
        (self.folder,), self.notify, self.progress = _places(folder), notify, progress
        file = self.folder / "settings.json"
        if not file.is_file() or not (self.folder / "labels.sqlite").is_file():
            raise InputError(f"{folder} is not a project: make one with sedal init.")
        try:
            stored = json.loads(file.read_text(encoding="utf-8-sig"))
            if stored["format"] > FORMAT:
                raise InputError(f"it is in format {stored['format']}, which needs a newer sedal")
            self.settings = Settings(**stored)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{file} cannot be used: {str(error).rstrip('.')}.") from error
        self.store = Store(self.folder / "labels.sqlite")

    @classmethod
    def create(
        cls,
        folder: Place,
        audio: Place | Iterable[Place] = (),
        classes: Sequence[str] = (),
        *,
        labels: Place | None = None,
        complete: bool = False,
        label_column: str | None = None,
        examples: Mapping[str, Place | Iterable[Place]] | None = None,
        encoder: str | None = None,
        notify: Notify = tqdm.write,
        progress: bool = False,
    ) -> "Project":
        """Make a project, or add to one, and embed its audio. Doing it again changes nothing.

        Args:
            audio: folders of recordings.
            classes: the sounds to find. With ``labels``, none means all that the tables name.
            labels, complete, label_column: annotations to start from, as in ``import_labels``.
            examples: for each class, clips that hold it.
        """
        (folder,), places = _places(folder), _places(audio)
        classes = (
            [part.strip() for part in classes.split(",")] if isinstance(classes, str) else classes
        )
        check_class_names(classes)
        if complete and labels is None:
            raise InputError("Only imported labels can be complete, and none were given.")
        if encoder is not None:
            kind, _, source = encoder.partition(":")
            encoder = (
                f"{kind}:{_places(source)[0]}" if source and Path(source).exists() else encoder
            )
            load_encoder(encoder)  # a project is never left with an encoder that cannot be had
        is_new = not (folder / "settings.json").exists()
        if (is_new or places) and not find_files(places):
            raise InputError(
                f"There is no audio file in {', '.join(map(str, places)) or 'the project'}."
            )
        if is_new:
            if not (classes or labels or examples):
                raise InputError(
                    "Name at least one class, or give labels or examples to start from."
                )
            folder.mkdir(parents=True, exist_ok=True)
            Store(folder / "labels.sqlite")
            _save(Settings(), folder)

        project = cls(folder, notify=notify, progress=progress)
        added = [p.relative_to(folder) if p.is_relative_to(folder) else p for p in places]
        folders = list(dict.fromkeys([*project.settings.audio, *map(str, added)]))
        project.change(audio=folders, encoder=encoder or project.settings.encoder)
        # The import comes first, so that a refused one leaves no mistyped class behind.
        if labels is not None:
            project.import_labels(
                labels, classes=classes, complete=complete, label_column=label_column
            )
        project.add_classes(classes)
        for name, clips in (examples or {}).items():
            project.add_examples(name, clips)
        if not project.recordings:
            raise InputError("None of the project's audio files can be read.")
        return project

    def __repr__(self) -> str:
        recordings = self.load()
        return (
            f"Project {self.folder.name}: {len(recordings):,} recordings"
            f" ({sum(r.duration for r in recordings) / 60:,.0f} min), {len(self.store.labels()):,} labels,"
            f" classes {', '.join(self.classes)}"
        )

    def change(self, **settings: object) -> None:
        """Change and save settings. Labels are never affected."""
        changed = replace(self.settings, **settings)  # type: ignore[arg-type]
        if changed != self.settings:
            _save(changed, self.folder)
        self.settings = changed
        if settings.keys() & {"audio", "encoder", "frame_step"}:
            vars(self).pop("cache", None)
            self.rescan()

    def rescan(self) -> None:
        """Look for new and changed audio when it is next needed."""
        vars(self).pop("recordings", None)

    @property
    def classes(self) -> list[str]:
        return list(self.store.classes().values())

    def add_classes(self, names: Iterable[str]) -> None:
        """Add those that are not, and never were, a class's name. Earlier labels say nothing of them."""
        known = self.store.numbers()
        self.store.add_classes([name for name in dict.fromkeys(names) if name not in known])

    @cached_property
    def cache(self) -> EmbeddingCache:
        encoder = load_encoder(self.settings.encoder, frame_step=self.settings.frame_step)
        # All channels are mixed, since the first of a recorder's may well be dead.
        return EmbeddingCache(encoder, self.folder / "cache", channel="mean")

    def _files(self) -> list[Path]:
        places = [self.folder / place for place in self.settings.audio]
        places += self.folder.glob("examples")
        for place in places:
            if not place.exists():
                self.notify(
                    f"{place} is gone. Its labels are kept: add its new place with sedal init."
                )
        return find_files(place for place in places if place.exists())

    @cached_property
    def recordings(self) -> list[Recording]:
        """The readable audio, example clips included. What is new is embedded first."""
        return load_recordings(
            self._files(), self.store, self.cache, self.notify, progress=self.progress
        )

    def is_example(self, recording: Recording) -> bool:
        return recording.path.parent == self.folder / "examples"

    def paths(self) -> dict[str, Path]:
        """Where each content is now or, if it is gone, where it was last seen."""
        seen = {
            content: Path(path)
            for path, content in self.store.rows("SELECT path, content FROM files")
        }
        return seen | {recording.content: recording.path for recording in reversed(self.recordings)}

    def pool(self) -> list[Embedded]:
        """Each recording once, named by its content. Labelled ones that are gone still teach."""
        paths, present = self.paths(), {recording.content for recording in self.recordings}
        gone = {label.answer.span.recording for label in self.store.labels()} - present
        kept = {content for content in gone if self.cache.entry(content).exists()}
        if lost := gone - kept:
            self.notify(
                f"The labels of {len(lost)} missing recordings are kept, but cannot be trained on."
            )
        return [self.cache.embed(paths.get(c, Path(c)), c, c) for c in sorted(present | kept)]

    def learner(self) -> ActiveLearner:
        """The active learner on this project's audio, yet to be taught."""
        return ActiveLearner(self.pool(), self.classes, seed=self.settings.seed)

    def model(self) -> ModelFile:
        """The detector for the labels as they are at this moment."""
        contents = {label.answer.span.recording for label in self.store.labels()}
        usable = {content for content in contents if self.cache.entry(content).exists()}
        usable |= {recording.content for recording in self.recordings}
        return ModelFile(
            self.folder / "model.safetensors", self.store, self.cache, usable, self.settings.seed
        )

    def add_examples(self, name: str, clips: Place | Iterable[Place]) -> None:
        """Copy clips into the project, each as a weak label of one class."""
        found = load_recordings(find_files(_places(clips)), self.store, self.cache, self.notify)
        if not found:
            raise InputError(f"There is no readable example of {name}.")
        if long := [clip.path for clip in found if clip.duration > 60]:
            raise InputError(f"{long[0]} is too long for an example: cut it to 60 s or less.")
        for path, content, _ in found:
            copy = self.folder / "examples" / f"{content[:8]}_{path.name}"
            if not copy.exists() or file_digest(copy) != content:
                with written_whole(copy) as scratch:
                    shutil.copyfile(path, scratch)
        self.add_classes([name])
        name = self.store.classes()[self.store.numbers()[name]]
        self.store.add_from_file(
            Label(Answer(Span(clip.content, 0, clip.duration), {name: True}), "example")
            for clip in found
        )
        self.rescan()

    def import_labels(
        self,
        tables: Place,
        *,
        classes: Sequence[str] = (),
        complete: bool = False,
        label_column: str | None = None,
    ) -> None:
        """Import a table, or a folder of them, as strong labels: all of it or nothing.

        Args:
            classes: the labels to take. None means all, and new ones become classes.
            complete: every event of these classes is marked in each file that the tables name, so
                the rest of those files is negative. Otherwise the rest stays unlabelled.
            label_column: the heading of the column that holds the labels.
        """
        files = self._files()
        # Faults in the tables show before the long embedding, not after.
        rows = importing.read_tables(_places(tables)[0], files, label_column)
        names = importing.choose_classes(rows, classes, self.store, self.notify)
        labels = importing.to_labels(rows, names, self.recordings, complete, self.notify)
        self.add_classes(names.values())
        self.notify(f"Imported {self.store.add_from_file(labels):,} new labels.")

    def label_table(self) -> pd.DataFrame:
        """The labels, a row for each tag or event. Once exported, ``import_labels`` reads them back."""
        return exporting.label_table(self.store.labels(), self.paths())

    def check_export(
        self, out: Place, *, format: str | None = None, overwrite: bool = False
    ) -> None:
        """Refuse now what ``export`` would refuse after long work."""
        exporting.choose_format(Path(out), format)
        exporting.check_replaceable([] if overwrite else _places(out), self.store)

    def export(
        self, table: pd.DataFrame, out: Place, *, format: str | None = None, overwrite: bool = False
    ) -> list[Path]:
        """Write a table as ``tsv`` or ``csv``, or as a folder of ``raven`` or ``audacity`` files.

        A file that this project did not write, or that was edited since, needs ``overwrite``.
        """
        return exporting.export(table, _places(out)[0], format, self.store, overwrite)

    def load(self, audio: Place | Iterable[Place] = ()) -> list[Recording]:
        """These files and folders, embedded, or else the project's own recordings."""
        if not (places := _places(audio)):
            return [recording for recording in self.recordings if not self.is_example(recording)]
        found = load_recordings(
            find_files(places), self.store, self.cache, self.notify, progress=self.progress
        )
        if not found:
            raise InputError(f"There is no readable audio in {', '.join(map(str, places))}.")
        return found

    def detect(self, audio: Place | Iterable[Place] = ()) -> pd.DataFrame:
        """An event table for ``load(audio)``, with full paths. It trains first if labels are newer."""
        return self.detect_in(self.load(audio))

    def detect_in(self, recordings: Sequence[Recording]) -> pd.DataFrame:
        model = self.model()
        model.check_learnable(self.notify)
        if not recordings:
            raise InputError("None of the project's recordings can be found.")
        embedded = [self.cache.embed(path, str(path), content) for path, content, _ in recordings]
        events = model.detect(model.load() or model.train(self.learner()), embedded)
        return clock.with_clock_times(events, recordings)


def _save(settings: Settings, folder: Path) -> None:
    with written_whole(folder / "settings.json") as scratch:
        scratch.write_text(json.dumps(asdict(settings), indent=2) + "\n", encoding="utf-8")
