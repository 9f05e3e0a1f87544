"""The sample of SQuAD that `laptop` trains on."""

import shutil

from kgebert.pipeline.io.squad_subset import subsample_squad_file
from kgebert.pipeline.questions.reader import read_questions
from kgebert.settings import PRESETS


def test_a_sample_has_whole_paragraphs_and_just_enough_questions(tmp_path):
    path = shutil.copy(PRESETS / "demo/train.json", tmp_path / "train.json")
    all_questions = read_questions([path], {}).items
    subsample_squad_file(path, 20)
    sample = read_questions([path], {}).items
    contexts = [item.context for item in sample]
    assert sample == [item for item in all_questions if item.context in contexts]
    assert 20 <= len(sample) < 20 + max(map(contexts.count, contexts)) < len(all_questions)
