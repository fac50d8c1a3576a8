# How the shipped pack is made from its run: `make pack` passes this file to `lc-ray bcn pack`.
labels: packs/bert-news.csv
# The text is a public benchmark, and these concepts are of rare words, which BERT reads in several pieces.
all-words: true
pretokenized: false
dtype: auto
about: >-
  Rare open-class words of English news, by the recipe of Dalvi et al. (2022) on a sample of the held-out part of the
  One Billion Word Benchmark (Chelba et al.), which dates from before 2012. The labels are model-labelled: a language
  model read each concept's commonest words, and no person has checked them. A label describes a concept, and may be
  wrong for any one word. A label such as SEM:origin or SEM:demography says how BERT groups names, and says nothing true
  of a person who bears one. The pack holds no sentences.
