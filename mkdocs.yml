site_name: lc-ray
site_description: See which concepts a transformer has learned.
site_dir: build/site

# `make docs` builds with --strict, so each of these warnings fails it.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the site asks no other host for anything
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - def_list
  - tables
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            separate_signature: true
            members_order: source
            docstring_section_style: list
            # The signatures give the types, and a docstring needn't repeat them.
            docstring_options: { warn_missing_types: false, returns_multiple_items: false }

nav:
  - Start:
      - About: index.md
      - Tutorial: tutorial.md
      - Glossary: glossary.md
  - Finding concepts:
      - The corpus: corpus.md
      - Models and vectors: models.md
      - Decoders and large models: decoders.md
      - Languages: languages.md
      - Sentences and phrases: units.md
      - Tags and alignment: tags.md
      - Taggers: taggers.md
      - Starting from a hypothesis: find.md
      - A study of names: names-study.md
      - Comparing: compare.md
      - Beside a sparse autoencoder: autoencoders.md
      - Scoring the concepts: score.md
  - Do they matter:
      - Explaining a prediction: explain.md
      - Ablating: ablate.md
      - Steering: steer.md
      - A study of a sentiment model: sentiment-study.md
  - Using them:
      - The explorer: explorer.md
      - Labels: labels.md
      - BCN: bcn.md
      - A web corpus: web.md
      - Asking a BCN: questions.md
      - Concept packs: packs.md
      - Point of view: pov.md
      - Other tools: peers.md
  - Running:
      - Reruns and engines: running.md
      - On a cluster: cluster.md
      - Python: python.md
  - Reference:
      - API reference: api.md
      - Ward: ward.md
      - Approximate Ward: approximate.md
      - Back ends: backends.md
      - cuML and faiss on a GPU: cuml.md
      - Performance: performance.md
      - Beside the papers: reproduction.md
      - The run folder: run-folder.md
      - Architecture: architecture.md
