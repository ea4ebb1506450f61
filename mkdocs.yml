site_name: fastls
site_dir: build/site
strict: true
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, search.highlight, toc.integrate]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }

# The hook adds the README, the changelog, CONTRIBUTING.md, the reference and the source files.
hooks: [scripts/site_pages.py]
not_in_nav: /source/

nav:
  - Home: index.md
  - Linear models:
      - linear-models.md
      - regression.md
      - formulas.md
      - panels.md
      - glm.md
      - choosing-models.md
      - lasso.md
      - many-and-large-fits.md
      - accuracy.md
  - Recommending:
      - recommending.md
      - ratings.md
  - Tuning:
      - search.md
      - bundled-experience.md
      - tuning.md
      - tuning-strategies.md
  - Neurons and networks:
      - gradient-descent.md
      - fmlp.md
  - migrating.md
  - benchmarks.md
  - platforms.md
  - changelog.md
  - Development:
      - contributing.md
      - architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { anchor_linenums: true, line_anchors: line }
  - pymdownx.superfences
  - tables
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
