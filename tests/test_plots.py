import inspect
import io
import subprocess
import sys
from collections import Counter

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import soundfile
from IPython.core.formatters import DisplayFormatter
from matplotlib.colors import to_hex
from matplotlib.text import Text

from callmap.input.check import check_data
from callmap.presentation import closeups, listening
from callmap.presentation.plots import style
from helpers import CallmapError, Study, clustering, evaluation, graph, hybrids, plots, spotter, structure
from helpers.plots import layout, maps, palette
from helpers.plots.closeups import RANGE_DB, Band, sharp_spectrogram

LABELS = ["<b>x</b>", "$a_b", "$\\x$", "_x", "=1+1", 'a"b', "grünt"]
RATE = 16_000


def write_tones(folder, labels, callers="uvwxyz"):
    """Write a table of noisy tones, 0.1 s long, whose pitch is 1 kHz times 1 + their row modulo 7."""
    rng, time = np.random.default_rng(0), np.arange(RATE // 10) / RATE
    tones = [np.sin(2 * np.pi * 1000 * (1 + i % 7) * time) + rng.normal(0, 0.05, len(time)) for i in range(len(labels))]
    soundfile.write(folder / "tones.wav", np.concatenate(tones) / 2, RATE)
    onsets = np.arange(len(labels)) / 10
    table = {"filename": "tones.wav", "onset_s": onsets, "offset_s": onsets + 0.1, "label": labels}
    pd.DataFrame(table | {"individual": np.resize(list(callers), len(labels))}).to_csv(folder / "t.csv", index=False)
    return Study(folder / "t.csv", out=folder / "study", preset="paper")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_tones(tmp_path_factory.mktemp("tones"), LABELS * 12 + [""] * 3)


def votes(study):
    return hybrids.classify(study.space.neighbours(5), study.labels)


def counts(study):
    return clustering.composition(study.clusters.assignments, study.labels)


def scores(study):
    return evaluation.neighbour_scores(study.space, study.labels)


def graph_of(study):
    return graph.neighbourhood_graph(scores(study))


WITH_LABELS = {
    "gallery": lambda s: (s, range(7)),
    "call_map": lambda s: (s,),
    "label_examples": lambda s: (s,),
    "neighbour_scores": lambda s: (scores(s),),
    "within_between": lambda s: (s, structure.within_between(s.space, s.labels)),
    "silhouettes": lambda s: (s, evaluation.silhouettes(s.space, s.labels)),
    "composition": lambda s: (counts(s),),
    "hierarchy": lambda s: (s.clusters, counts(s)),
    "neighbourhood_graph": lambda s: (s, graph_of(s)),
    "projection": lambda s: (s, s.embedding(3)[:3]),
    "classify": lambda s: (s, votes(s)),
    "neighbour_shares": lambda s: (hybrids.neighbour_shares(votes(s), s.labels)[:1],),
    "parent_shares": lambda s: (hybrids.parent_shares(votes(s), s.labels, s.labels),),
    "data_check": lambda s: (check_data(s.calls),),
    "acoustic_features": lambda s: (s, s.calls[["onset_s"]]),
}


def texts_in(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", WITH_LABELS)
def test_labels_appear_as_typed_and_nothing_global_changes(study, name):
    before, open_figures = mpl.rcParams.copy(), plt.get_fignums()
    figure = getattr(plots, name)(*WITH_LABELS[name](study))
    assert figure.png(30).startswith(b"\x89PNG")
    for label in LABELS:
        texts = [text for text in figure.findobj(Text) if label in text.get_text()]
        assert texts and not any(text.get_parse_math() for text in texts), label
    assert (mpl.rcParams, plt.get_fignums()) == (before, open_figures)


@pytest.mark.parametrize("name", WITH_LABELS)
def test_plots_draw_into_the_users_axes_under_the_users_names(study, name):
    renamed = study.vary(display_names={"grünt": "Low grunt"})
    projection = {"projection": "3d", "neighbour_shares": "polar"}.get(name)
    figure = mpl.figure.Figure(figsize=(12, 5))
    theirs, ax = figure.add_subplot(121), figure.add_subplot(122, projection=projection)
    with style.drawing(renamed):
        assert getattr(plots, name)(*WITH_LABELS[name](renamed), ax=ax) is figure
    assert ax.has_data() and not theirs.has_data() and not figure.texts
    assert all(panel.get_position().x0 > 0.5 for panel in figure.axes if panel is not theirs)
    written = " ".join(texts_in(figure))
    assert "Low grunt" in written and "grünt" not in written


def test_every_plot_takes_axes():
    functions = {name: getattr(plots, name) for name in plots.__all__ if callable(getattr(plots, name))}
    without = {
        name for name, plot in functions.items() if not {"ax", "options"} & {*inspect.signature(plot).parameters}
    }
    assert without == {"colours", "latent_shapes", "use_labels"}


def test_the_users_settings_are_respected_and_the_legend_stays_on_their_page(study):
    with mpl.rc_context({"font.size": 14, "font.family": "serif", "axes.spines.top": True, "figure.figsize": (9, 5)}):
        figure = plots.call_map(study)
    ax = figure.axes[0]
    assert (ax.xaxis.label.get_fontsize(), ax.xaxis.label.get_fontfamily()[0]) == (14, "serif")
    assert ax.spines["top"].get_visible() and figure.get_figwidth() == 9
    for size in ((6.4, 4.8), (3, 3)):
        ax = mpl.figure.Figure(figsize=size).subplots()
        plots.call_map(study, ax=ax)
        assert ax.figure.bbox.count_contains(ax.get_legend().get_window_extent().corners()) == 4


def test_a_legend_below_does_not_squeeze_the_panels_apart():
    figure, (left, right) = layout.panels(2, size=(4, 3))
    layout.legend(right, {f"a long name, number {n}": "red" for n in range(8)}, below=True)
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert right.get_position().x0 - left.get_position().x1 < 0.08
    assert figure.bbox.count_contains(box.corners()) == 4 and box.y1 < right.bbox.y0


def test_heat_maps_and_boxes_show_their_numbers(study):
    table = pd.DataFrame([[10, 90], [np.nan, 40]], ["a", "b"], ["x", "y"])
    ax = mpl.figure.Figure().subplots()
    assert plots.matrix(ax, table).get_array().tolist() == [[10, 90], [None, 40]]
    assert {text.get_position(): text.get_text() for text in ax.texts} == {
        (0.5, 0.5): "10",
        (1.5, 0.5): "90",
        (1.5, 1.5): "40",
    }
    assert [(text.get_position()[1], text.get_text()) for text in ax.get_yticklabels()] == [(0.5, "a"), (1.5, "b")]

    ax = plots.acoustic_features(study, study.calls[["onset_s"]]).axes[0]
    for box, tick in zip(ax.patches, ax.get_yticklabels(), strict=True):
        label = tick.get_text().replace("(no label)", "")
        x, y = box.get_path().vertices[:4].T
        assert [x.min(), x.max()] == pytest.approx(
            np.quantile(study.calls.onset_s[study.labels == label], [0.25, 0.75])
        )
        assert y.mean() == pytest.approx(tick.get_position()[1])
        assert to_hex(box.get_facecolor()) == style.study_colours(study)[label]


def test_a_close_up_shows_the_call_between_its_neighbours(study):
    ax = plots.close_up(study, 2, axis=closeups.Band(0, 8000)).axes[0]
    start, stop, low, high = ax.images[0].get_extent()
    assert (start, stop) == pytest.approx((-0.025, 0.125))
    assert [line[0, 0] for line in ax.collections[0].get_segments()] == pytest.approx([0, 0.1])
    decibels = ax.images[0].get_array()
    khz = low + (high - low) * (decibels.argmax(axis=0) + 0.5) / len(decibels)
    assert khz[[40, 320, -40]] == pytest.approx([2, 3, 4], abs=0.03)
    view = closeups.close_up(study, 2)
    painted = mpl.colormaps["magma"](1 + view.decibels.T[::-1] / RANGE_DB)[..., :3]
    np.testing.assert_allclose(plt.imread(io.BytesIO(closeups.image(view.decibels, "png"))), painted, atol=0.04)
    assert closeups.close_up(study, 0).start_s == 0  # the recording starts there
    rows = [len(plots.gallery(study, [2], sharp=sharp).axes[0].images[0].get_array()) for sharp in (False, True)]
    assert rows == [40, 160]


def test_a_sharp_spectrogram_parts_close_harmonics_and_keeps_a_click():
    time = np.arange(RATE // 5) / RATE
    stack = np.sin(2 * np.pi * 6000 * time) + np.sin(2 * np.pi * 6400 * time)
    spectrum = sharp_spectrogram(stack, RATE, Band(0, 8000), (9, 400))[4]
    assert min(spectrum[[300, 320]]) > spectrum[310] + 15
    click = np.zeros(30 * RATE)
    click[123_457] = 1
    levels = sharp_spectrogram(click, RATE, Band(500, 8000), (100, 20)).max(axis=1)
    assert list(np.flatnonzero(levels > -40)) == [25]


def test_an_island_is_named_only_after_most_of_its_calls(study):
    # Nine labels have an island each. The tenth sits in a corner of the first one's.
    labels = np.r_[np.repeat(list("abcdefghi"), 9), ["j"] * 6]
    centres = {label: (10 * (n % 3), 10 * (n // 3)) for n, label in enumerate("abcdefghi")} | {"j": (0.4, 0.4)}
    points = np.array([centres[label] for label in labels]) + np.random.default_rng(0).normal(0, 0.15, (87, 2))
    ax = plots.call_map(study.subset(range(87), labels=labels), points=points).axes[0]
    assert {text.get_text() for text in ax.texts} == set("abcdefghi")
    for text in ax.texts:
        assert np.hypot(*np.subtract(text.get_position(), centres[text.get_text()])) < 2


def test_chosen_colours_replace_the_usual_ones_and_stay_distinct(study):
    usual = style.study_colours(study)
    colours = style.study_colours(study.vary(colours={"grünt": "teal", "_x": usual["=1+1"]}))
    assert (colours["grünt"], colours["_x"], colours['a"b']) == ("#008080", usual["=1+1"], usual['a"b'])
    assert len(set(colours.values())) == len(colours)
    with pytest.raises(CallmapError, match=r"'tael'.* no colour"):
        study.vary(colours="grünt=tael")


def test_a_models_labels_are_marked(tmp_path):
    study = write_tones(tmp_path, ["a", "b"] * 5 + [""] * 2)
    study.reviews.accept([10], ["a"])
    ax = plots.call_map(study).axes[0]
    _, rings, dots = ax.collections
    assert len(dots.get_offsets()) == 10 and rings.get_offsets().tolist() == [study.embedding(2)[10].tolist()]
    assert not len(rings.get_facecolors()) and maps.BY_MODEL in texts_in(ax.get_legend())
    assert [ax.get_title() for ax in plots.gallery(study, [0, 10]).axes] == ["#0 a", "#10 a (model)"]
    assert "#10 a (model)" in listening.listen(study, [10]).data


def test_curves_and_bars_show_their_numbers(study):
    space, labels = study.space, study.labels
    curve = evaluation.score_by_k(space, labels)
    assert list(plots.score_by_k({"Map": [curve, curve + 2]}).axes[0].lines[0].get_ydata()) == pytest.approx(curve + 1)
    kept = structure.neighbour_preservation(space, study.map_space)
    assert list(plots.neighbour_preservation(kept).axes[0].lines[0].get_ydata()) == list(kept.preserved)
    pairs = plots.distance_correlation(structure.distance_correlation(space, study.map_space)).axes[0].collections[0]
    assert pairs.get_array().sum() == 87 * 86 / 2
    table = evaluation.baselines({"Original": space}, labels, study.calls.duration_s, groups=study.callers)
    assert [bar.get_width() for bar in plots.baselines(table).axes[0].patches] == list(table.S[table.across])
    found = plots.agreement(clustering.Agreement(0.9, 0.5, 0.7, 0.1, 0.4)).axes[0].patches
    assert [bar.get_width() for bar in found] == [0.9, 0.5, 0.7, 0.1]
    assert plots.stability(pd.DataFrame([[1.0, 0.5]])).axes[0].patches[0].get_width() == 0.75
    distances = space.neighbours(5).distances
    limit = plots.unfamiliar(distances, distances).axes[0].lines[0].get_xdata()[0]
    assert (distances.mean(axis=1) > limit).sum() == 1


def test_grids_show_the_right_calls(study):
    def rows(figure):
        return [int(ax.get_title().split()[0][1:]) for ax in figure.axes]

    assert [row % 7 for row in rows(plots.neighbours(study, [3], k=2))] == [3, 3, 3]
    assert rows(plots.subtypes(study, pd.Series([0, -1], [8, 15]))) == [15, 8]
    wrong, planted = spotter.plant_errors(study.labels, share=0.01)
    suspects = spotter.spot(study.space, wrong)
    assert rows(plots.spot(study, suspects, n=1))[0] == planted.argmax()
    assert plots.precision_recall(spotter.precision_recall(suspects, planted)).axes[0].lines[0].get_ydata()[0] == 100


def test_a_tone_is_drawn_at_its_frequency_and_length(study):
    ax = plots.spectrogram(study, 2).axes[0]
    band = ax.images[0].get_array().mean(axis=1).argmax()
    khz = [float(text.get_text()) for text in ax.get_yticklabels()]
    assert np.interp(band, ax.get_yticks(), khz) == pytest.approx(3, rel=0.1)
    assert ax.get_xlim() == pytest.approx((0, 0.1))
    with pytest.raises(CallmapError, match="0 to 86"):
        plots.spectrogram(study, 87)


def looks_on(figure):
    """Give the colour and the outline of the mark at each place of a map."""
    return {
        tuple(place): (to_hex(colour), dots.get_paths()[0].vertices.tobytes())
        for dots in figure.axes[0].collections
        for place, colour in zip(dots.get_offsets(), dots.get_facecolors(), strict=True)
    }


def test_the_map_colours_each_call_by_its_label_or_a_number(study):
    drawn = {place: colour for place, (colour, _) in looks_on(plots.call_map(study)).items()}
    colours = style.study_colours(study)
    assert [drawn[tuple(place)] for place in study.embedding(2)] == [colours[label] for label in study.labels]
    assert colours[""] == palette.GREY
    assert plots.call_map(study, "onset_s").axes[1].get_ylim() == pytest.approx((0, 8.6))
    with pytest.raises(CallmapError, match="individual"):
        plots.call_map(study, "caller")


def test_array_plots_need_nothing_from_the_application():
    code = """if True:
        import sys, numpy as np, helpers.plots.layout
        from helpers import plots
        for name in "cluster neighbour_scores pitch neighbourhood_graph spot latent_shapes matrix".split():
            getattr(plots, name)
        plots.call_map(np.eye(3), ["a", "b", ""]).png(20)
        plots.gallery([(np.sin(np.arange(800)), 8000)]).png(20)
        print("callmap" in sys.modules, plots.data_check.__name__)"""
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert said.stdout.split() == ["False", "data_check"], said.stderr


def test_a_label_keeps_its_look_in_a_subset_and_in_the_study(study):
    points, kept = study.embedding(2), study.labels > "a"
    whole = looks_on(plots.call_map(study))
    assert looks_on(plots.call_map(points, study.labels)) == whole
    assert style.study_colours(study.subset(np.flatnonzero(kept))) == style.study_colours(study)
    with palette.using(labels=study.labels):
        assert looks_on(plots.call_map(points[kept], study.labels[kept])).items() < whole.items()


def test_whole_numbers_are_groups_and_no_two_of_many_look_the_same():
    points = np.random.default_rng(0).normal(size=(61, 2))
    figure = plots.call_map(points, np.arange(-1, 60))
    looks = looks_on(figure)
    assert len(figure.axes) == 1 and len(set(looks.values())) == 61 and looks[tuple(points[0])][0] == palette.GREY
    assert max(Counter(mark for colour, mark in looks.values() if colour != palette.GREY).values()) == 8
    assert len(plots.call_map(points, np.linspace(0, 1, 61)).axes) == 2  # a colour bar
    assert len(set(palette.distinct([f"a long name, {n}, with a long end" for n in "xy"], width=10))) == 2


@pytest.mark.parametrize(
    ("rate", "pitches", "scale"),
    [(RATE, [30, 60], "linear"), (RATE, [30, 4000], "log"), (250_000, [50_000, 70_000], "linear")],
)
def test_the_frequency_axis_fits_the_calls(rate, pitches, scale):
    time, rng = np.arange(32_000) / rate, np.random.default_rng(0)
    sounds = [(np.sin(2 * np.pi * hz * time) + rng.normal(0, 0.05, len(time)), rate) for hz in pitches]
    figure = plots.gallery(sounds)
    unit = {"Frequency (Hz)": 1, "Frequency (kHz)": 1000}[figure.get_supylabel()]
    pixels = plt.imread(io.BytesIO(figure.png(figure.dpi)))[::-1, :, :3].sum(axis=2)
    for ax, hz in zip(figure.axes, pitches, strict=True):
        low, high = unit * np.array(ax.get_ylim())
        assert ax.get_yscale() == scale and low < min(pitches) and max(pitches) < high < 1.6 * max(pitches)
        x, y = ax.transData.transform((np.mean(ax.get_xlim()), hz / unit))
        bottom, top = int(ax.bbox.y0) + 2, int(ax.bbox.y1) - 5
        assert bottom + pixels[bottom:top, int(x)].argmax() == pytest.approx(y, abs=2.5)


def test_an_edge_goes_round_a_node_in_its_way():
    names = list("abc")
    affinity = pd.DataFrame([[0, 1, 2], [1, 0, 1], [2, 1, 0]], names, names)
    in_line = graph.TypeGraph(affinity, affinity, pd.DataFrame({"x": [0.0, 1, 2], "y": 0.0}, names))
    sounds = [(np.sin(np.arange(800)), 8000)]
    ax = plots.neighbourhood_graph(in_line, sounds, dict.fromkeys(names, 0)).axes[0]
    assert len(ax.lines) == len(ax.images) == 3
    for line in ax.lines:
        assert np.ptp(line.get_xdata()) > 0.3
        assert not any(node.get_bbox().count_contains(line.get_xydata()) for node in ax.patches)


def test_reviewing_changes_no_colour(tmp_path):
    study = write_tones(tmp_path, ["b", "c", "d"] * 4)
    colours = style.study_colours(study)
    for calls, label in (([0, 3, 6, 9], "z"), ([1], "a")):
        study.review(calls, label, reviewer="test")
        assert colours.items() < style.study_colours(study).items()
        colours = style.study_colours(study)
    assert len(set(colours.values())) == 6
    assert len(set(palette.colours(range(40)).values())) == 41


def test_a_figure_shows_in_a_notebook_without_pyplot(study):
    assert "image/png" in DisplayFormatter().format(plots.spectrogram(study, 0))[0]
    code = "import sys, callmap.presentation.plots; print({'matplotlib.pyplot', 'umap', 'sklearn'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


@pytest.mark.parametrize(
    ("rate", "pitch", "heard"),
    [(1_000, 100, 100), (44_100, 3_000, 3_000), (384_000, 900, 900), (250_000, 60_000, 6_000), (500_000, 160e3, 8_000)],
)
def test_every_call_is_audible_in_a_browser(rate, pitch, heard):
    time = np.arange(rate // 5) / rate
    samples = 1e-3 * np.sin(2 * np.pi * pitch * time) + np.random.default_rng(0).normal(0, 1e-4, len(time))
    with soundfile.SoundFile(io.BytesIO(listening.wav_bytes(samples, rate))) as file:
        sound = file.read()
        assert file.subtype == "PCM_16" and 8_000 <= file.samplerate <= 96_000
        assert np.abs(np.fft.rfft(sound)).argmax() * file.samplerate / len(sound) == pytest.approx(heard, rel=0.01)
    assert np.abs(sound).max() == pytest.approx(0.8, abs=0.01)


def test_players_keep_labels_as_text_and_take_projected_calls(study):
    new = study.project(study.source)
    page = listening.listen(new, [0, 1], speed=0.5).data
    assert page.count("<audio") == 2 and "#0 &lt;b&gt;x&lt;/b&gt; (2× slower)" in page
    assert plots.gallery(new, [1]).axes[0].get_title() == "#1 $a_b"
