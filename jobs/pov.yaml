# The point-of-view study of Schuster and Hegelich.
# Fill in the lines below, or give them as arguments.
# corpus: s3://BUCKET/semcor.zip
# output: s3://BUCKET/runs/person
mask: synset:person.n.01
preset: schuster2022
