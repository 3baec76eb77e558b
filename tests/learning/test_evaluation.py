import numpy as np
import pytest
import sed_eval

from sedal_core import InputError, evaluate, read_events
from sedal_core.data.events import event_table, events_by_file

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def assert_equals_sed_eval(reference, estimate, resolution):
    classes = sorted({*reference.event_label.dropna(), *estimate.event_label.dropna()})
    oracle = sed_eval.sound_event.SegmentBasedMetrics(classes, time_resolution=resolution)
    sides = events_by_file(reference), events_by_file(estimate)
    for name in sides[0]:
        oracle.evaluate(
            *(
                [
                    {"filename": name, "onset": on, "offset": off, "event_label": label}
                    for on, off, label in side.get(name, [])
                ]
                for side in sides
            )
        )
    expected, counts = (
        oracle.results_overall_metrics(),
        evaluate(reference, estimate, resolution=resolution),
    )
    assert counts.error_rate == pytest.approx(expected["error_rate"]["error_rate"], abs=1e-12)
    assert counts.f_score == pytest.approx(expected["f_measure"]["f_measure"], abs=1e-12)
    for ours, theirs in zip(counts[:3], ("Ntp", "Nfp", "Nfn"), strict=True):
        assert ours.tolist() == [oracle.class_wise[label][theirs] for label in classes]


@pytest.mark.parametrize("resolution", [1.0, 0.1])
@pytest.mark.parametrize(
    "pair",
    [
        ("office_snr0_high_v2", "office_snr0_high_v2_detected"),
        ("street_fold1_reference", "street_fold1_detected"),
    ],
)
def test_equals_sed_eval_on_its_own_examples(formats, pair, resolution):
    reference, estimate = (read_events(formats / "sed_eval" / f"{name}.txt") for name in pair)
    if pair[0].startswith("office"):  # these name no recording
        estimate["filename"] = pair[0]
    assert_equals_sed_eval(reference, estimate, resolution)


@pytest.mark.parametrize("resolution", [1.0, 0.02])
@pytest.mark.parametrize("seed", range(6))
def test_equals_sed_eval_on_random_tables(seed, resolution):
    rng = np.random.default_rng(seed)

    def event():
        onset = round(rng.uniform(0, 8), seed % 3)  # on the grid, where rounding matters most
        return onset, onset + round(rng.uniform(0, 3), seed % 3), str(rng.choice(["a", "b", "c"]))

    tables = [
        event_table({f"{i}.wav": [event() for _ in range(rng.integers(6))] for i in range(8)})
        for _ in "re"
    ]
    assert_equals_sed_eval(*tables, resolution)


def test_false_alarms_count_in_a_file_with_no_event():
    reference = event_table({"a.wav": [(0, 2, "dog")], "b.wav": []})
    assert (
        evaluate(
            reference, event_table({"a.wav": [(0, 2, "dog")], "b.wav": [(0, 1, "dog")]})
        ).error_rate
        == 0.5
    )
    with pytest.raises(InputError, match=r"c\.wav"):
        evaluate(reference, event_table({"c.wav": []}))
