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
      - cover.md
      - selection.md
      - spread.md
      - rerank.md
      - design.md
      - sampling.md
  - Shared options:
      - kernels.md
      - constraints.md
      - certificates.md
  - Your data and tools:
      - tables.md
      - files.md
      - command-line.md
      - ecosystem.md
      - examples.md
      - migrating.md
  - Set functions:
      - submodular.md
      - guarantees.md
  - Determinants and the two papers:
      - logdet.md
      - approximate.md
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
