import pytest
import ray

from raydehaze.config.files import parse_overrides
from raydehaze.config.space import read_space
from raydehaze.errors import UserError
from raydehaze.search.objective import objective_of
from raydehaze.search.study import importances
from raydehaze.search.trial import Trial, pareto_front, ranked
from raydehaze.workflows.tune import tune


def explore(objective, count, score=lambda params: 1.0):
    trials = [Trial(0, objective.base_params(), "complete", [(1, score(objective.base_params()))])]
    while len(trials) < count:
        params = objective.propose(trials)
        if params is None:
            break
        trials.append(Trial(len(trials), params, "complete", [(1, score(params))]))
    return trials


def written_objective(tmp_path, space):
    (path := tmp_path / "space.yaml").write_text(f"base: sgdn-small\nspace: {space}")
    return objective_of(read_space(str(path), {}))


def test_overrides_reach_the_base_and_the_search():
    overrides = parse_overrides(["base=sgdn", "train.minutes=3", "search.trials=7", "loss.ssim=1"])
    objective = objective_of(read_space("sgdn-losses", overrides))
    base = objective.base
    assert (base.model.width, base.train.minutes, base.train.steps) == (32, 3, None)
    assert (objective.space.search.trials, base.run.register) == (7, None)
    assert objective.config(objective.base_params()) == base
    assert objective.base_params()["loss.ssim"] == 1


def test_conditions_decide_which_keys_a_trial_has():
    trials = explore(objective_of(read_space("harmo-schedule", {})), 25)
    for params in (trial.params for trial in trials):
        cosine = params["diffusion.schedule"] == "cosine"
        assert ("diffusion.cosine_end" in params, "diffusion.beta_end" in params) == (
            cosine,
            not cosine,
        )
        if params["diffusion.prediction_type"] == "epsilon":
            assert params["diffusion.zero_terminal_snr"] is False
    assert len({trial.params["diffusion.prediction_type"] for trial in trials}) == 3


def test_the_search_learns_from_its_history_and_finds_what_matters(tmp_path):
    objective = written_objective(
        tmp_path, "{loss: {ssim: {low: 0, high: 10}, fourier: {low: 0, high: 1}}}"
    )
    trials = explore(objective, 40, lambda params: -abs(params["loss.ssim"] - 8))
    assert sum(abs(trial.params["loss.ssim"] - 8) < 1.5 for trial in trials[20:]) >= 12
    found = importances(objective.dimensions, trials)
    assert found["loss.ssim"] > 2 * found["loss.fourier"]


def test_a_small_space_is_tried_once_each_without_its_invalid_points(tmp_path):
    space = "{model.width: [8, 12, 16], model.encoder_depths: [[0, 1, 1, 1], [2, 1, 1, 1]]}"
    trials = explore(written_objective(tmp_path, space), 20)
    tried = sorted((t.params["model.width"], t.params["model.encoder_depths"][0]) for t in trials)
    assert tried == [(8, 0), (8, 2), (16, 0), (16, 2)]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("{loss.sim: [1, 2]}", "unknown key 'loss.sim'. Did you mean 'loss.ssim'"),
        ("{loss.ssim: {low: 2, high: 1}}", "loss.ssim has an empty range"),
        ("{loss.ssim: []}", "loss.ssim has nothing to try"),
        ("{loss.ssim: {low: 0, high: 1, log: true}}", "loss.ssim has a log range through zero"),
        ("{train.lr: {low: -1, high: 1, log: true}}", "train.lr has a log range through zero"),
        ("{loss.ssim: {low: -1, high: 1}}", "loss.ssim must be at least 0"),
        ("{loss.ssim: {min: 0, high: 1}}", "unknown part 'min'"),
        ("{model.bridge: {low: false, high: true}}", "not a number"),
        ("{loss.l1: {choices: [1], when: {loss.ssim: 1}}, loss.ssim: [1]}", "list that key above"),
        ("{data.uri: [a, b]}", "all trials share it"),
        ("{model.width: [9, 10]}", "no valid config.*multiple of 8"),
    ],
)
def test_a_bad_space_is_refused_by_name_before_ray_starts(tmp_path, pairs, space, message):
    (path := tmp_path / "space.yaml").write_text(f"base: sgdn-small\nspace: {space}")
    with pytest.raises(UserError, match=message):
        tune(str(path), {"data.uri": pairs.uri})
    assert not ray.is_initialized()


def test_only_finished_trials_win_and_the_front_is_undominated():
    points = [(20, 0.2), (21, 0.4), (19, 0.3), (18, 0.1), (21, 0.5)]
    trials = [Trial(n, {}, "complete", [(1, psnr)], time) for n, (psnr, time) in enumerate(points)]
    trials.append(Trial(5, {}, "stopped", [(1, 30)]))
    assert ranked(trials)[0].number == 1
    assert [trial.number for trial in pareto_front(trials)] == [3, 0, 1]
