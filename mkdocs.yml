site_name: lc-ray
site_description: See which concepts a transformer has learned.
site_dir: build/site
use_directory_urls: false # a link to a folder shows no page when the site is opened from disk
exclude_docs: hooks/
hooks: [docs/hooks/reference.py, docs/hooks/searching.py, docs/hooks/inline_code.py]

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
    - { media: "(prefers-color-scheme)" } # without this, the colours of a first visit stay for good
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

extra_css: [assets/manual.css]
extra:
  polyfills: [assets/search-worker.js, assets/search.js] # these load before the theme's script

markdown_extensions:
  - attr_list
  - tables
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search:
      # Punctuation ends a word too, so that `discover` finds `lc_ray.discover(...)`. A decimal point doesn't.
      separator: '[\s\-,:;=/()\[\]"]+|\.(?!\d)'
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

# README.md and docs/index.md list the same groups and pages.
nav:
  - About: index.md
  - Get started:
      - Tutorial: tutorial.md
      - Glossary: glossary.md
  - Choose what to study:
      - The corpus: corpus.md
      - Models and vectors: models.md
      - Decoders and large models: decoders.md
      - Languages: languages.md
      - Sentences and phrases: units.md
  - Understand the concepts:
      - The explorer: explorer.md
      - Tags and alignment: tags.md
      - Taggers: taggers.md
      - Starting from a hypothesis: find.md
      - A study of names: names-study.md
      - Comparing: compare.md
      - Point of view: pov.md
  - Test whether they matter:
      - Explaining a prediction: explain.md
      - Ablating: ablate.md
      - Steering: steer.md
      - A study of a sentiment model: sentiment-study.md
  - Judge their quality:
      - Scoring the concepts: score.md
      - Beside a sparse autoencoder: autoencoders.md
      - Beside the papers: reproduction.md
  - Label concepts and text:
      - Labels: labels.md
      - Concept packs: packs.md
      - A data set of concepts (BCN): bcn.md
      - A web corpus: web.md
      - Asking a BCN: questions.md
  - Run large jobs:
      - Running: running.md
      - On a cluster: cluster.md
      - Approximate Ward: approximate.md
      - Back ends: backends.md
      - cuML and faiss: cuml.md
      - Performance: performance.md
  - Use your own tools:
      - Python: python.md
      - Other tools: peers.md
  - Look something up:
      - Commands: commands.md
      - Flags from A to Z: flags.md
      - API reference: api.md
      - The run folder: run-folder.md
  - See how it works:
      - Ward: ward.md
      - Architecture: architecture.md
