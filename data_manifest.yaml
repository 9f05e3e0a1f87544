# What `kgebert run` may download. A `data.*` setting takes one of these names, or a local path in its place.
#
# url       where it comes from
# checksum  sha256 or md5 of the download, where one is published
# bytes     its size
# rows      its lines, which the merge stage checks
# sample    for SQuAD's format, the number of questions that are kept
# folder    for an archive, the folder inside it that is used

conceptnet-5.6:
  url: https://s3.amazonaws.com/conceptnet/downloads/2018/edges/conceptnet-assertions-5.6.0.csv.gz
  # No checksum is known, so gzip's own and the row count stand in.
  rows: 32755210
  licence: CC BY-SA 4.0
  credit: ConceptNet 5, by the Commonsense Computing Initiative

conceptnet-5.7:
  url: https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz
  checksum: sha256:accd65fe94038584295574ddc26e1500c1919c8c4532bf771811cafd0948af7e
  bytes: 497963447
  rows: 34074917
  licence: CC BY-SA 4.0
  credit: ConceptNet 5, by the Commonsense Computing Initiative

squad-2.0-train:
  url: https://rajpurkar.github.io/SQuAD-explorer/dataset/train-v2.0.json
  checksum: sha256:68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002
  bytes: 42123633
  licence: CC BY-SA 4.0
  credit: Rajpurkar, Jia and Liang, 2018

squad-2.0-train-sample:
  url: https://rajpurkar.github.io/SQuAD-explorer/dataset/train-v2.0.json
  checksum: sha256:68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002
  bytes: 42123633
  sample: 2000
  licence: CC BY-SA 4.0
  credit: Rajpurkar, Jia and Liang, 2018

squad-2.0-dev:
  url: https://rajpurkar.github.io/SQuAD-explorer/dataset/dev-v2.0.json
  checksum: sha256:80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8
  bytes: 4370528
  licence: CC BY-SA 4.0
  credit: Rajpurkar, Jia and Liang, 2018

csqa-train:
  url: https://s3.amazonaws.com/commensenseqa/train_rand_split.jsonl
  checksum: sha256:58ffa3c8472410e24b8c43f423d89c8a003d8284698a6ed7874355dedd09a2fb
  bytes: 3785890
  licence: MIT
  credit: CommonsenseQA, by Talmor, Herzig, Lourie and Berant, 2019

csqa-dev:
  url: https://s3.amazonaws.com/commensenseqa/dev_rand_split.jsonl
  checksum: sha256:3210497fdaae614ac085d9eb873dd7f4d49b6f965a93adadc803e1229fd8a02a
  bytes: 471653
  licence: MIT
  credit: CommonsenseQA, by Talmor, Herzig, Lourie and Berant, 2019

glove-wiki-gigaword-300:
  url: https://github.com/RaRe-Technologies/gensim-data/releases/download/glove-wiki-gigaword-300/glove-wiki-gigaword-300.gz
  checksum: md5:29e9329ac2241937d55b852e8284e89b
  bytes: 394362229
  licence: PDDL 1.0
  credit: Pennington, Socher and Manning, 2014; converted by gensim-data

en_core_web_sm-3.8.0:
  url: https://github.com/explosion/spacy-models/releases/download/en_core_web_sm-3.8.0/en_core_web_sm-3.8.0.tar.gz
  checksum: sha256:14a2f31bc476af87019819ea8c9948fabdfd473a442edd6b1cba62bf0c2c0f55
  folder: en_core_web_sm-3.8.0/en_core_web_sm/en_core_web_sm-3.8.0
  licence: MIT
  credit: spaCy's small English model, by Explosion
