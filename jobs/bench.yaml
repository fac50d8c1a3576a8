# The clustering benchmark, on one worker.
# Fill in the lines below, or give them as arguments.
# output: s3://BUCKET/bench
sizes: 16000,200000,1000000
backends: torch,faiss,cuml
time-limit: 1800
