site_name: dpp-greedy
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            docstring_section_style: list
            filters: ["!^_"]
            preload_modules: [submodular]
            show_root_toc_entry: false
            show_source: false
nav:
  - index.md
  - Choosing:
      - selection.md
      - cover.md
      - approximate.md
      - submodular.md
      - guarantees.md
  - Using it:
      - command-line.md
      - files.md
      - ecosystem.md
      - examples.md
      - migrating.md
  - Other jobs:
      - logdet.md
      - garsdc.md
  - Speed and size:
      - deploying.md
      - performance.md
      - scaling.md
      - gpu.md
  - API reference:
      - api/dpp_greedy.md
      - api/submodular.md
      - api/garsdc.md
  - Contributing:
      - architecture.md
