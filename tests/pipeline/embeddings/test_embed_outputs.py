"""What `embed` scores, and which companion files it replaces."""

import pytest

import kgebert

TRIPLES = [{"head": f"n{number}", "relation": "next", "tail": f"n{number + 1}"} for number in range(20)]
NEW_TRIPLES = [{"head": "n0", "relation": "next", "tail": "n9"}, {"head": "n15", "relation": "next", "tail": "n3"}]


def run_embed(output_path, seed=0, **splits):
    settings = {"transe.dim": 8, "transe.epochs": 1, "transe.seed": seed}
    return kgebert.embed_transe(TRIPLES, output_path, settings=settings, jobs=1, **splits)


def test_triples_that_are_also_in_training_are_excluded_from_the_metrics(tmp_path):
    expected = run_embed(tmp_path / "a.txt", valid=NEW_TRIPLES[:1], test=NEW_TRIPLES)
    result = run_embed(tmp_path / "b.txt", valid=NEW_TRIPLES[:1] + TRIPLES[:3], test=TRIPLES[:10] + NEW_TRIPLES)
    assert (result["test_triples"], result["mrr"], result["valid_mrr"]) == (2, expected["mrr"], expected["valid_mrr"])
    assert (result["seen_in_training"], result["valid_seen_in_training"], result["training_score"]) == (10, 3, False)


def test_a_test_set_inside_training_gives_a_training_score(tmp_path):
    result = run_embed(tmp_path / "a.txt", test=TRIPLES[:5])
    assert (result["test_triples"], result["seen_in_training"], result["training_score"]) == (5, 5, True)


@pytest.mark.parametrize(
    ("output_name", "companion_name"),
    [("c.txt", "c.relations.txt"), ("c.npy", "c.names.txt"), ("c.npy", "c.relations.names.txt")],
)
def test_a_companion_file_is_replaced_only_if_kgebert_wrote_it_and_it_is_unmodified(
    tmp_path, output_name, companion_name
):
    output_path, companion_path = tmp_path / output_name, tmp_path / companion_name
    companion_path.write_text("notes")
    with pytest.raises(kgebert.KgebertError, match=f"{companion_name}: exists"):
        run_embed(output_path)
    assert list(tmp_path.iterdir()) == [companion_path]
    assert companion_path.read_text() == "notes"

    companion_path.unlink()
    run_embed(output_path)
    first_vectors = output_path.read_bytes()
    run_embed(output_path, seed=1)
    assert output_path.read_bytes() != first_vectors

    companion_path.write_text("edited")
    with pytest.raises(kgebert.KgebertError, match=f"{companion_name}: exists"):
        run_embed(output_path)
    assert companion_path.read_text() == "edited"
