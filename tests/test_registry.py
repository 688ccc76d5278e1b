"""Cards, promotion and the MLflow model, on a real registry."""

import base64
import io
import json

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import photo, seeded_recipe, tiny_config, tiny_harmo, write_image, write_pairs
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from PIL import Image

import raydehaze
from raydehaze.errors import UserError
from raydehaze.evaluation.harm import pair_scores
from raydehaze.imaging.appearance import Appearance
from raydehaze.imaging.files import decode, encode
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.requests import answer
from raydehaze.storage.location import Location
from raydehaze.tracking.aliases import Alias
from raydehaze.tracking.registry import register
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import as_global_store, open_client
from raydehaze.workflows.evaluate import evaluate
from raydehaze.workflows.promote import promote


def registered(name, bundle, folder):
    bundle.save(folder := Location.of(folder))
    with TrackedRun.open(open_client(), None, name, {"run": {"experiment": "e"}}, {}) as run:
        return register(run.client, run.id, folder, name)


def shifting(shift, **details):
    """A bundle that adds this to every pixel."""
    model = seeded_recipe(tiny_config({"model.affine_stride": None})).network
    model.heads[0].weight.data.zero_()
    model.heads[0].bias.data.copy_(torch.tensor([shift] * 3 + [0] * 3))
    return Bundle("sgdn", model, **details)


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """They darken the hazy image more and more, so each is better than the last."""
    provenance = {"dataset": "s3://b/`x` <b>", "validation": {"psnr": 20.5}}
    return [
        registered("ladder", shifting(shift, provenance=provenance), tmp_path_factory.mktemp("b"))
        for shift in (-0.02, -0.05, -0.1)
    ]


def test_a_model_that_is_worse_than_its_input_is_tagged_and_displaces_nothing(tmp_path):
    def trained(psnr):
        provenance = {"validation": {"psnr": psnr, "input_psnr": 12}}
        return registered("mixed", shifting(0, provenance=provenance), tmp_path / str(psnr))

    assert [trained(psnr) for psnr in (5, 20, 6)] == [
        "models:/mixed/1",
        "models:/mixed/2",
        "models:/mixed-rejected/1",
    ]
    for model in ("models:/mixed/1", "models:/mixed-rejected/1"):
        refused = promote(model)
        assert not refused["promoted"]
        assert "worse than its input" in refused["reason"]
    assert "worse_than_input" in open_client().get_model_version("mixed", "1").tags
    assert promote("models:/mixed/latest")["promoted"]


def test_a_model_that_changes_nothing_is_not_promoted(pairs, tmp_path):
    hazy = photo(0)
    provenance = {"validation": pair_scores(hazy, hazy, hazy // 2)}
    judged = registered("idle", shifting(0, provenance=provenance), tmp_path / "judged")
    assert "changes nothing on validation" in promote(judged)["reason"]
    unjudged = registered("idle", shifting(0), tmp_path / "unjudged")
    assert "changes nothing" in promote(unjudged, data=pairs.uri)["reason"]
    assert Alias("idle", "champion").holder() is None


def test_the_data_is_checked_even_if_the_alias_has_no_holder(pairs, tmp_path):
    brighter, black = (registered("first", shifting(s), tmp_path / str(s)) for s in (0.1, -1))
    with pytest.raises(UserError, match="does not exist"):
        promote(brighter, data="/no-such-folder")
    assert "against the input's" in promote(brighter, data=pairs.uri)["reason"]
    assert "brightness" in promote(black, data=f"{pairs}/hazy", metric="fade")["reason"]
    assert Alias("first", "champion").holder() is None


def test_a_holder_gains_nothing_from_the_images_that_it_was_trained_on(tmp_path):
    root, signatures = Location.of(tmp_path / "pairs"), []
    for scene, veil in enumerate([50, 50, 50, 13]):
        write_image(root / f"clear/{scene}.png", clear := photo(scene) // 2)
        write_image(root / f"hazy/{scene}.png", clear + veil)
        signatures.append(Appearance.of(clear).signature())
    candidate = registered("seen", shifting(-0.05), tmp_path / "candidate")
    for alias, scenes in (("some", signatures[:3]), ("all", signatures)):
        promote(registered("seen", shifting(-50 / 255, scenes=scenes), tmp_path / alias), alias)
    assert "(1 images" in (won := promote(candidate, "some", data=root.uri))["reason"]
    assert won["promoted"]
    with pytest.raises(UserError, match="holder was trained on 4"):
        promote(candidate, "all", data=root.uri)


def test_an_alias_moves_only_to_as_good_a_model_and_rolls_back(versions, pairs, tmp_path):
    worst, middle, best = versions
    alias = Alias("ladder", "champion")
    assert promote(middle)["promoted"]
    with pytest.raises(UserError, match="same data and protocol"):
        promote(best)
    refused = promote(worst, data=pairs.uri)
    assert (refused["promoted"], alias.holder()) == (False, middle)

    evaluate([best], write_pairs(Location.of(tmp_path), 2, first=40).uri)
    evaluate([best], pairs.uri, protocol="luma")
    with pytest.raises(UserError, match="same data and protocol"):
        promote(best)
    evaluate([best], pairs.uri)
    assert (promote(best)["promoted"], alias.holder()) == (True, best)
    assert pairs.uri in alias.history()[-1]["reason"]

    assert promote("ladder", rollback=True)["model"] == alias.holder() == middle
    with pytest.raises(UserError, match="no earlier holder"):
        promote("ladder", rollback=True)
    actions = [move["action"] for move in alias.history()]
    assert actions == ["promoted", "refused", "promoted", "rolled back"]


def test_the_card_and_the_report_go_with_the_version(versions, pairs):
    for _ in range(2):
        result = evaluate([versions[0], "hazy"], pairs.uri, data_names=["set"])
    client = open_client()
    card = client.get_model_version("ladder", "1").description
    assert "`s3://b/'x' <b>`" in card
    assert "PSNR 20.5" in card
    assert card.count(f"PSNR {result['results'][0]['psnr']:.4g}") == 1
    assert 'load_model("models:/ladder/1")' in card
    assert "report.html" in [file.path for file in client.list_artifacts(result["run_id"])]
    query = f"params.report = '{result['run_id']}'"
    experiment = client.get_run(result["run_id"]).info.experiment_id
    runs = client.search_runs([experiment], query, order_by=["metrics.psnr DESC"])
    assert [run.data.metrics["psnr"] for run in runs] == [row["psnr"] for row in result["results"]]
    assert [run.info.run_name for run in runs] == [f"{n} on set" for n in (versions[0], "hazy")]
    assert runs[0].inputs.dataset_inputs[0].dataset.digest == result["data_key"]


def test_the_mlflow_model_answers_each_form_in_kind(tmp_path):
    recipe = seeded_recipe(tiny_harmo())
    uri = registered("forms", Bundle("harmo", recipe.assemble(recipe.network)), tmp_path)
    with as_global_store():
        model = mlflow.pyfunc.load_model(uri)
    options, hazy = {"steps": 3, "seed": 5, "strength": 0.7}, photo(0, 37, 53)
    expected, text = (
        raydehaze.load(uri)(hazy, **options),
        base64.b64encode(encode(hazy, "a.png")).decode(),
    )
    assert (model.predict(hazy) != expected).any()

    def predict(request):
        return model.predict(request, params=options)

    files = [
        predict(encode(hazy, "a.png")),
        base64.b64decode(predict(f"data:image/png;base64,{text}")),
    ]
    files += map(base64.b64decode, predict(pd.DataFrame({"image": [text, text]})))
    pictures = [predict(hazy), predict(hazy.astype(int)), *predict(np.stack([hazy, hazy]))]
    pictures += [np.asarray(image) for image in predict([Image.fromarray(hazy)])]
    np.testing.assert_equal([*pictures, *(decode(file, "") for file in files)], [expected] * 9)
    for wanted, kind in (("JPEG", "JPEG"), ("same", "WEBP")):
        file = model.predict(encode(hazy, "a.webp"), params={"format": wanted})
        assert Image.open(io.BytesIO(file)).format == kind
    with pytest.raises(MlflowException, match="no format 'jepg'"):
        model.predict(text, params={"format": "jepg"})

    with pytest.raises(MlflowException) as refusal:
        scoring_server.invocations('{"inputs": ["AAAA"]}', "application/json", model, None)
    reply = json.loads(refusal.value.serialize_as_json())["message"]
    assert (refusal.value.get_http_status_code(), reply) == (
        400,
        "Cannot read image 1: it is not an image, or it is damaged",
    )


def huge_png():
    Image.new("1", (10_001, 10_000)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("request_body", "message"),
    [
        (lambda: ["no base64!"], "image 1: it is text"),
        (
            lambda: [encode(photo(0), "a.png"), encode(photo(0), "a.png")[:99]],
            "Cannot read image 2",
        ),
        (huge_png, "100 megapixels"),
        (lambda: np.full((4, 4, 3), 300), "uint8"),
        (lambda: [], "1 to 256"),
        (lambda: None, "NoneType"),
    ],
)
def test_a_bad_request_is_named(request_body, message):
    with pytest.raises(UserError, match=message):
        answer(request_body(), raydehaze.load("hazy"))
