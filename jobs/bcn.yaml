# BCN: train a run's classifier, and label a large corpus with it.
# Fill in the lines below, or give them as arguments.
# run: s3://BUCKET/runs/bert
# corpus: s3://BUCKET/crawl
# output: s3://BUCKET/bcn
skip-long-lines: true
