from itertools import combinations

import numpy as np
import pytest
from helpers import random_events
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import least_squares
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import estimator_checks_generator

import qrmm
from qrmm.classical import topics
from qrmm.classical.variables import event_variable

MODELS = [topics.BitermTopicModel, topics.LDATopicModel, topics.ProdLDATopicModel]
SUBSET_FEATURES = qrmm.Features("subsets")


def mass(p):
    return np.sqrt(max(p[3] ** 2 - p[:3] @ p[:3], 0))


def massless(p):
    return np.r_[p, np.linalg.norm(p)]


def on_shell_residuals(hypothesis, swapped, b1, b2, l1, l2, n1, n2):
    if hypothesis == "topness":
        b1, b2 = (b2, b1) if swapped else (b1, b2)
        terms = [(b1 + l1 + n1, 173, 5), (b2 + l2 + n2, 173, 5), (l1 + n1, 80.4, 5)]
        terms.append((l2 + n2, 80.4, 5))
    else:
        first, second = (40, 80.4) if swapped else (80.4, 40)
        terms = [(l1 + l2 + n1 + n2, 125, 2), (n1 + n2, 37, 10), (l1 + n1, first, 5)]
        terms.append((l2 + n2, second, 5))
    return np.array([(mass(p) ** 2 - target**2) / sigma**2 for p, target, sigma in terms])


@pytest.fixture(scope="module")
def tops():
    return qrmm.read_events("bundled:ttbar")[:1500]


@pytest.fixture(scope="module")
def mixture(tops):
    signal = qrmm.read_events("bundled:sh1500")[:1500]
    return [SUBSET_FEATURES.table(events) for events in (tops, signal)]


@pytest.mark.parametrize("hypothesis", ["topness", "higgsness"])
def test_the_neutrino_fit_is_as_good_as_scipy(tops, hypothesis):
    events, rng = tops[:12], np.random.default_rng(0)
    momenta, chi2 = topics.fit_neutrinos(events, hypothesis)
    for event, found, size, phi in zip(momenta, chi2, events.met, events.met_phi, strict=True):
        met = size * np.array([np.cos(phi), np.sin(phi)])
        np.testing.assert_allclose(event[4:, :2].sum(axis=0), met, atol=1e-3)
        own = min(np.square(on_shell_residuals(hypothesis, s, *event)).sum() for s in (0, 1))
        assert found == pytest.approx(own, rel=1e-4, abs=1e-3)

        def residuals(x, swapped, event=event, met=met):
            neutrinos = massless(x[:3]), massless([*(met - x[:2]), x[3]])
            return on_shell_residuals(hypothesis, swapped, *event[:4], *neutrinos)

        fits = [least_squares(residuals, rng.normal(0, 50, 4), args=(s,)) for s in (0, 1)]
        assert found <= min(2 * fit.cost for fit in fits) * 1.001 + 0.02


def test_fitted_neutrinos_follow_the_generated_ones():
    pytest.importorskip("pythia8mc")
    events = qrmm.simulate("tt", 60, mass=1000, seed=1, jobs=1)
    momenta = topics.fit_neutrinos(events, "topness").momenta
    hardest = np.hypot(momenta[:, 4:, 0], momenta[:, 4:, 1]).max(axis=1)
    assert spearmanr(hardest, events.extras["nu1_pt"]).statistic > 0.6
    assert np.median([mass(event.sum(axis=0)) for event in momenta]) == pytest.approx(1000, 0.15)


def test_observables_against_a_plain_loop(tops):
    events = tops[:20]
    top, higgs = (topics.fit_neutrinos(events, name) for name in ("topness", "higgsness"))
    found = topics.subset_observables(events, topics.OBSERVABLES)
    subsets = [chosen for size in range(2, 7) for chosen in combinations(range(6), size)]
    assert found.shape == (20, 7, 57)

    def pt(p):
        return np.hypot(p[0], p[1])

    for i in range(len(events)):
        momenta = (higgs if higgs.chi2[i] < top.chi2[i] - 1 else top).momenta[i]
        n1, n2 = top.momenta[i, 4:]
        frame = momenta[2:].sum(axis=0)
        beta, gamma = frame[:3] / frame[3], frame[3] / mass(frame)
        boost = np.c_[np.eye(3) + (gamma - 1) * np.outer(beta, beta) / (beta @ beta), -gamma * beta]
        for j, chosen in enumerate(subsets):
            first, *others = sorted(momenta[list(chosen)], key=pt, reverse=True)
            rest = sum(others)
            total = first + rest
            if min(pt(first), pt(rest)) < 1e-3:  # it has no η or φ
                continue
            d_eta = np.arcsinh(first[2] / pt(first)) - np.arcsinh(rest[2] / pt(rest))
            d_phi = np.arccos(np.clip(first[:2] @ rest[:2] / pt(first) / pt(rest), -1, 1))
            a, b = boost @ first, boost @ rest
            expected = [
                mass(total),
                pt(total),
                pt(others[-1]) / sum(map(pt, [first, *others])),
                np.tanh(d_eta / 2),
                min(pt(first), pt(rest)) * np.hypot(d_eta, d_phi),
                a @ b / np.linalg.norm(a) / np.linalg.norm(b) * (b @ b > 1e-6),
                np.sqrt(pt(n1) ** 2 + pt(n2) ** 2 + mass(n1 + n2) ** 2) / max(mass(total), 1e-3),
            ]
            if chosen == (2, 3, 4, 5):  # back to back in their own frame
                assert expected[5] == pytest.approx(-1)
            np.testing.assert_allclose(found[i, :, j], expected, rtol=2e-3, atol=2e-3)


@given(st.integers(0, 10**6))
def test_a_word_is_a_joint_bin_with_overflow(seed):
    values = np.random.default_rng(seed).exponential(400, (30, 2, 57)).astype(np.float32)
    vocabulary = topics.Vocabulary.of_subsets(values, ["M", "pT"], min_count=1)
    bins = np.minimum(values // 20, 50).transpose(0, 2, 1).reshape(-1, 2)
    counts = vocabulary.counts(values)
    expected = np.unique(bins, axis=0, return_counts=True)[1]
    np.testing.assert_array_equal(counts.sum(axis=0), [*expected, 0])
    np.testing.assert_array_equal(counts.sum(axis=1), 57)


def test_unseen_words_share_one_entry_and_words_have_units():
    vocabulary = topics.Vocabulary.of_subsets(np.tile([[30.0], [5000]], (2, 1, 57)), ["M", "pT"])
    assert vocabulary.describe(0) == "M 20 to 40 GeV, pT ≥ 1000 GeV"
    assert vocabulary.counts(np.full((1, 2, 57), 300.0)).toarray().tolist() == [[0, 57]]


def corpus(n=400, seed=0):
    rng = np.random.default_rng(seed)
    truth = np.array([np.linspace(1, 0.01, 30) ** 3, np.linspace(0.01, 1, 30) ** 3])
    truth /= truth.sum(axis=1, keepdims=True)
    y = (rng.random(n) < 0.3).astype(int)
    return sparse.csr_array(rng.multinomial(20, truth[y]).astype(float)), y, truth


@pytest.mark.parametrize("model", MODELS)
def test_planted_topics_are_found(model):
    (X, _, truth), (held, y, _) = corpus(1000), corpus(seed=1)
    fitted = model().fit(X)
    order = np.argsort(fitted.components_ @ np.arange(30))
    assert np.abs(fitted.components_[order] - truth).sum(axis=1).max() < 0.35
    assert roc_auc_score(y, fitted.transform(held)[:, order[1]]) > 0.99
    shuffled = held[:, np.random.default_rng(0).permutation(30)]
    assert 5 < fitted.perplexity(held) < 0.8 * fitted.perplexity(shuffled)


def test_the_biterm_model_against_its_pairs_one_by_one():
    X = corpus(60)[0]
    model = topics.BitermTopicModel(tol=1e-7, max_iter=500).fit(X)
    expected, log_likelihood, shares = np.zeros((2, 30)), [], []
    for row in X.toarray().astype(int):
        pairs = np.array(list(combinations(np.repeat(np.arange(30), row), 2)))
        joint = model.topic_shares_[:, None] * model.components_[:, pairs].prod(axis=2)
        posterior = joint / joint.sum(axis=0)
        for words in pairs.T:
            np.add.at(expected.T, words, posterior.T)
        log_likelihood += np.log(joint.sum(axis=0)).tolist()
        shares.append(posterior.mean(axis=1))
    np.testing.assert_allclose(model.transform(X), shares, atol=1e-5)
    assert model.perplexity(X) == pytest.approx(np.exp(-np.mean(log_likelihood) / 2), 1e-4)
    expected += model.beta
    np.testing.assert_allclose(model.components_, expected / expected.sum(1)[:, None], atol=1e-4)


def test_perplexity_picks_the_number_of_topics():
    search = GridSearchCV(topics.BitermTopicModel(), {"n_components": [1, 2]}, cv=2)
    assert search.fit(corpus()[0]).best_params_ == {"n_components": 2}


@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@pytest.mark.parametrize("model", MODELS)
def test_scikit_learn_checks(model):
    # Restarts start from a random draw of rows, which repeated rows change.
    skipped = ("pandas", "array_api", "not_an_array", "sample_weight_equivalence")
    quick = {"max_epochs": 2} if model is topics.ProdLDATopicModel else {"max_iter": 2}
    for estimator, check in estimator_checks_generator(model(n_init=1, **quick)):
        if not any(word in check.func.__name__ for word in skipped):
            check(estimator)


@pytest.mark.parametrize("rule", ["harder", "rarer", "reference"])
def test_each_rule_finds_the_signal_topic_without_labels(mixture, rule):
    background, signal = mixture
    train = qrmm.FeatureTable.concatenate([background[:900], signal[:300]])
    reference = {"reference": background[900:1100]} if rule == "reference" else {}
    detector = qrmm.TopicDetector(signal_topic=rule).fit(train, **reference)
    scores = np.r_[detector.anomaly_score(background[1100:]), detector.anomaly_score(signal[1100:])]
    assert roc_auc_score(np.repeat([0, 1], 400), scores) > 0.9


def test_a_wrong_rule_gives_an_auc_below_a_half(mixture):
    background, signal = mixture
    train = qrmm.FeatureTable.concatenate([background[:300], signal[:900]])
    y = np.repeat([0, 1], [300, 900])
    scores = qrmm.TopicDetector(signal_topic="rarer").fit(train, y).anomaly_score(train)
    assert roc_auc_score(y, scores) < 0.1


def test_events_without_six_momenta_are_counted(caplog):
    events = random_events(200)
    counts = {name: objects.counts for name, objects in events.collections.items()}
    usable = (counts["bjets"] >= 2) & (counts["muons"] + counts["electrons"] >= 2)
    np.testing.assert_array_equal(SUBSET_FEATURES.table(events).ids, events.ids[usable])
    assert f"{200 - usable.sum()} of 200 events lack" in caplog.text
    with pytest.raises(qrmm.InputError, match="lack two b-jets"):
        topics.fit_neutrinos(events, "topness")


def test_named_variables_agree_with_the_matrix():
    events = random_events(100)
    table = qrmm.Features("rmm").table(events)
    for name, cell in (("mass_j1_j2", "m_j1_j2"), ("mass_b1_mu1", "m_b1_mu1")):
        expected = table.values[:, table.names.index(cell)] * events.sqrt_s
        np.testing.assert_allclose(event_variable(events, name), expected, rtol=1e-3, atol=0.05)
    with pytest.raises(qrmm.InputError, match="It has: tracks"):
        event_variable(events, "mass_tau1")
