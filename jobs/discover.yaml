# Concept discovery.
# Fill in the lines below, or give them as arguments.
# corpus: s3://BUCKET/news.txt.gz
# output: s3://BUCKET/runs/bert
model: google-bert/bert-base-cased
sample: 250000
layers: all
