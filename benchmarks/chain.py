"""Chains against python-crfsuite and hmmlearn.

    python benchmarks/chain.py DATA [conll] [ocr] [inference]

DATA holds conll2000/ and ocr_letters/.
"""

import tempfile
from pathlib import Path

import numpy as np

from chain_data import conll2000, ocr_letters
from common import print_table, run_sections, timed
from gridcrf import chain


def gridcrf_tagger(X, y):
    return chain.ChainCRF(l2=1.0).fit(X, y).predict


def crfsuite_tagger(X, y):
    import pycrfsuite

    trainer, tagger = pycrfsuite.Trainer(params={"c2": 1.0}, verbose=False), pycrfsuite.Tagger()
    for tokens, labels in zip(X, y, strict=True):
        trainer.append(tokens, labels)
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
        tagger.open(f"{folder}/model")
    return lambda sentences: list(map(tagger.tag, sentences))


TAGGERS = {"gridcrf": gridcrf_tagger, "python-crfsuite": crfsuite_tagger}


def conll(data: Path) -> None:
    X, y = conll2000(data / "conll2000/train.txt")
    X_test, y_test = conll2000(data / "conll2000/test.txt")
    chain.ChainCRF(all_pairs=False).fit(X[:5], y[:5]).predict(X[:5])  # Loads the kernels.

    def row(name: str) -> list[str]:
        training, tag = timed(lambda: TAGGERS[name](X, y), repeats=1)
        tagging, labels = timed(lambda: tag(X_test))
        accuracy = np.mean(np.concatenate(labels) == np.concatenate(y_test))
        return [name, f"{100 * accuracy:.2f}", f"{training:.1f}", f"{tagging:.2f}"]

    header = ["", "tokens right, %", "training, s", "tagging the test set, s"]
    print_table(header, map(row, TAGGERS))


def ocr(data: Path) -> None:
    training, test = ocr_letters(data / "ocr_letters/letters.npz")
    seconds, model = timed(lambda: chain.ChainCRF().fit(*training), repeats=2)
    row = [f"{100 * model.score(*test):.1f}", f"{seconds:.2f}"]
    print_table(["letters right, %", "training, s"], [row])


def inference_row(length: int, n_labels: int) -> list[object]:
    """Time each task through gridcrf, hmmlearn's public method, and its bare C++ kernels."""
    from hmmlearn import _hmmc as kernels
    from hmmlearn.hmm import CategoricalHMM

    rng = np.random.default_rng(0)
    start, moves = np.full(n_labels, 1 / n_labels), rng.dirichlet(np.ones(n_labels), n_labels)
    emissions, symbols = rng.dirichlet(np.ones(50), n_labels), rng.integers(50, size=(length, 1))
    # Scaling is several times faster than hmmlearn's default, which works with logarithms.
    model = CategoricalHMM(n_labels, implementation="scaling")
    model.startprob_, model.transmat_, model.emissionprob_ = start, moves, emissions
    emitted = emissions.T[symbols[:, 0]]
    log_emitted, pairwise = np.log(emitted), -np.log(moves)
    unary = -log_emitted
    unary[0] -= np.log(start)

    def bare_marginals():
        _, forward, scales = kernels.forward_scaling(start, moves, emitted)
        backward = kernels.backward_scaling(start, moves, emitted, scales)
        return model._compute_posteriors_scaling(forward, backward)

    calls = [
        lambda: chain.forward_backward(unary, pairwise, edge_marginals=False).marginals,
        lambda: model.predict_proba(symbols),
        bare_marginals,
        lambda: chain.viterbi(unary, pairwise).labels,
        lambda: model.predict(symbols),
        lambda: kernels.viterbi(start, moves, log_emitted)[1],
    ]
    # Taking turns spreads the machine's slow spells over all the calls.
    rounds = [[timed(call, 1) for call in calls] for _ in range(7 if length > 100 else 200)]
    marginals, *others, labels, public, bare = (answer for _, answer in rounds[0])
    np.testing.assert_allclose(others, [marginals] * 2, atol=1e-9)
    # Repeated symbols make ties, so the labellings may differ where their energies do not.
    ours, *theirs = (
        unary[np.arange(length), path].sum() + pairwise[path[:-1], path[1:]].sum()
        for path in (labels, public, bare)
    )
    np.testing.assert_allclose(theirs, ours, rtol=1e-12)
    least = np.min([[seconds for seconds, _ in results] for results in rounds], axis=0)
    return [f"{length:,}", n_labels, *(f"{1000 * seconds:.3g}" for seconds in least)]


def inference(_: Path) -> None:
    sizes = [*[(100_000, k) for k in (2, 3, 5, 8, 16)], (10_000, 45), (1000, 256), (100, 16)]
    theirs = ["hmmlearn", "its kernels"]
    header = ["T", "K", "forward-backward, ms", *theirs, "Viterbi, ms", *theirs]
    print_table(header, (inference_row(*size) for size in sizes))


if __name__ == "__main__":
    run_sections(__doc__, [conll, ocr, inference])
