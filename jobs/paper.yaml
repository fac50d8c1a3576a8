# The study of Dalvi et al.: every layer of three models, compared.
# Fill in the lines below, or give them as arguments.
# corpus: s3://BUCKET/news.txt.gz
# output: s3://BUCKET/paper
models: [google-bert/bert-base-cased, FacebookAI/roberta-base, xlnet/xlnet-base-cased]
preset: dalvi2022
# The paper gave every model its words one by one, and clustered the vectors as they came.
encode: words
normalize: none
layers: all
stability: 5
# The paper's other tag sets need taggers of your own: see docs/taggers.md.
# tagset: [pos=s3://BUCKET/taggers/pos, sem=s3://BUCKET/taggers/sem, ccg=s3://BUCKET/taggers/ccg]
