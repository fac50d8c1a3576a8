# How the shipped pack is made from its run: `make pack` passes this file to `lc-ray bcn pack`.
labels: packs/bert-news.csv
# The text is a public benchmark, and many concepts are of rare words, which BERT reads in several pieces.
all-words: true
pretokenized: false
dtype: auto
about: >-
  Words of every kind, up to 20 times each, from a sample of English news: the held-out part of the
  One Billion Word Benchmark (Chelba et al.), which dates from before 2012. The labels are model-labelled: a language
  model read some of each concept's words, and no person has checked them. A label describes a concept, and may be
  wrong for any one word. A label such as SEM:origin or SEM:demography says how BERT groups names, and says nothing true
  of a person who bears one. The pack holds no sentences.
