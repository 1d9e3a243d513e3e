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
  - Jobs:
      - retrieval.md
      - training-data.md
      - molecules-and-points.md
      - sensors-and-designs.md
      - determinants.md
      - set-functions.md
  - The two papers:
      - approximate.md
      - garsdc.md
  - For every job:
      - data.md
      - options.md
      - command-line.md
      - large-data.md
      - deploying.md
      - gpu.md
      - performance.md
  - API reference:
      - api/dpp_greedy.md
      - api/submodular.md
      - api/garsdc.md
  - Contributing:
      - architecture.md
